#include "mappings.h"

#include <string.h>
#include <sys/mman.h>

/* The index of the highest mapping that begins below `end`. */
static size_t first_below(const mappings *self, uint64_t end) {
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->items[middle].address < end)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool grow(mappings *self) {
    enum { FIRST_CAPACITY = 512 };
    size_t capacity = self->capacity ? 2 * self->capacity : FIRST_CAPACITY;
    block *items = private_pages(capacity * sizeof *items);
    if (!items)
        return false;
    if (self->items) {
        memcpy(items, self->items, self->count * sizeof *items);
        munmap(self->items, self->capacity * sizeof *items);
    }
    self->items = items;
    self->capacity = capacity;
    return true;
}

bool mappings_add(mappings *self, block mapping) {
    if (self->count == self->capacity && !grow(self))
        return false;
    size_t at = first_below(self, mapping.address);
    memmove(self->items + at + 1, self->items + at, (self->count++ - at) * sizeof(block));
    self->items[at] = mapping;
    return true;
}

bool mappings_remove(mappings *self, store *tally, uint64_t start, uint64_t end) {
    for (bool has_found = false;; has_found = true) {
        size_t at = first_below(self, end);
        if (at == self->count || start >= end ||
            self->items[at].address + self->items[at].size <= start)
            return has_found;
        block old = self->items[at];
        memmove(self->items + at, self->items + at + 1, (--self->count - at) * sizeof(block));
        store_change(tally, old.site, UINT64_MAX, -old.size);
        uint64_t old_end = old.address + old.size;
        block rests[] = {{end, old_end > end ? old_end - end : 0, old.site},
                         {old.address, old.address < start ? start - old.address : 0, old.site}};
        for (size_t i = 0; i < 2; i++)
            if (rests[i].size && mappings_add(self, rests[i]))
                store_change(tally, old.site, 1, rests[i].size);
    }
}
