/* Arrays of structs whose first member is a uint64_t key. Async-signal-safe. */
#ifndef USP_BASE_SORTED_H
#define USP_BASE_SORTED_H

#include "base/bytes.h"

/* In place, in O(n log n), and unlike qsort without malloc. Not stable. */
void usp_sort_by_key(void *items, size_t count, size_t item_size);

/* How many items have a key of at most `key`: one more than the index of the last such item. */
static inline size_t usp_count_up_to(const void *items, size_t count, size_t item_size,
                                     uint64_t key) {
    const uint8_t *bytes = items;
    size_t low = 0;
    while (count > 1) {
        size_t half = count / 2;
        low += usp_load64(bytes + (low + half) * item_size) <= key ? half : 0;
        count -= half;
    }
    return low + (count && usp_load64(bytes + low * item_size) <= key);
}

#endif
