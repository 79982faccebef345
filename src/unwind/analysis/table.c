#include "unwind/analysis/table.h"

#include "base/alloc.h"
#include "base/hash.h"

static struct usp_table32_entry *entry_for(const usp_table32 *table, uint32_t key) {
    for (size_t at = usp_hash(key);; at++) {
        struct usp_table32_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->value || entry->key == key)
            return entry;
    }
}

uint32_t usp_table32_get(const usp_table32 *table, uint32_t key) {
    return table->capacity ? entry_for(table, key)->value : 0;
}

static bool grow(usp_table32 *table) {
    usp_table32 larger = {.count = table->count,
                          .capacity = table->capacity ? 4 * table->capacity : 256};
    larger.entries = usp_alloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].value)
            *entry_for(&larger, table->entries[i].key) = table->entries[i];
    usp_free(table->entries);
    *table = larger;
    return true;
}

bool usp_table32_put(usp_table32 *table, uint32_t key, uint32_t value) {
    if (2 * table->count >= table->capacity && !grow(table))
        return false;
    struct usp_table32_entry *entry = entry_for(table, key);
    table->count += !entry->value;
    *entry = (struct usp_table32_entry){key, value};
    return true;
}

void usp_table32_free(usp_table32 *table) {
    usp_free(table->entries);
    *table = (usp_table32){0};
}
