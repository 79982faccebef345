/* This process's tally: making it, growing it, and keeping its sums. Not thread-safe. */
#ifndef HEAP_STORE_H
#define HEAP_STORE_H

#include "tally.h"

#include <stdbool.h>
#include <stddef.h>

enum { MALLOC_HEAP, MMAP_HEAP, NO_HEAP = USP_TALLY_HEAPS };

typedef struct store {
    usp_tally *tally;  /* It moves as it grows, so entries are known by their offsets. */
    usp_tally *header; /* A view that stays. Any thread may change its atomic fields. */
    size_t mapped, capacity;
} store;

/* Makes a tally and sends it to the recorder at `contact`, as in USP_TALLY_VARIABLE. */
bool store_open(store *self, const char *contact);

/* Zeroed room for an entry, or NULL. The recorder sees it after store_publish, which returns its
 * offset. */
void *store_reserve(store *self, uint32_t kind, size_t size);
uint32_t store_publish(store *self);

/* The number of the heap of this name, which may be new; NO_HEAP if there are too many. */
unsigned store_heap(store *self, const char *name);

static inline void *store_at(const store *self, uint32_t offset) {
    return (char *)self->tally + offset;
}

/* Adds to what is live of a site. Amounts wrap around, so a negated one is taken away. */
static inline void store_change(store *self, uint32_t offset, uint64_t count, uint64_t bytes) {
    usp_tally_site *site = store_at(self, offset);
    usp_tally_heap *heap = &self->tally->heaps[site->heap];
    if (site->peak_number != heap->peak_number) {
        site->at_peak = site->live;
        site->peak_number = heap->peak_number;
    }
    site->live.count += count;
    site->live.bytes += bytes;
    heap->live += bytes;
    if (heap->live > heap->peak) {
        heap->peak = heap->live;
        heap->peak_number++;
    }
}

#endif
