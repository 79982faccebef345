/* Arrays of structs that begin with a usp_interval. Intervals may overlap. */
#ifndef USP_BASE_INTERVALS_H
#define USP_BASE_INTERVALS_H

#include "base/sorted.h"

typedef struct usp_interval {
    uint64_t start;
    uint64_t end;
    uint64_t reach; /* The highest end in this item's block, which a search can then skip. */
} usp_interval;

/* Item number n, from 1, is the last of a block as long as the lowest bit of n, as in a Fenwick
 * tree. So one wide interval does not make every search pass all the narrow ones inside it. */
static inline size_t usp_before_block(size_t number) {
    return number & (number - 1);
}

/* Makes the array searchable. One that is already in order of start keeps its order. */
static inline void usp_intervals_index(void *items, size_t count, size_t item_size) {
    usp_sort_by_key(items, count, item_size);
    for (size_t number = 1; number <= count; number++) {
        usp_interval *interval = (usp_interval *)((char *)items + (number - 1) * item_size);
        interval->reach = interval->end;
        for (size_t n = number - 1; n > usp_before_block(number); n = usp_before_block(n)) {
            const usp_interval *part = (usp_interval *)((char *)items + (n - 1) * item_size);
            interval->reach = usp_max(interval->reach, part->reach);
        }
    }
}

typedef struct usp_interval_search {
    const char *items;
    size_t item_size;
    size_t left;
    uint64_t address;
} usp_interval_search;

/* Begins a search of a vector for the items that hold `address`. */
#define usp_intervals_at(vector, address) \
    ((usp_interval_search){ \
        (const char *)(vector)->items, sizeof *(vector)->items, \
        usp_count_up_to((vector)->items, (vector)->count, sizeof *(vector)->items, address), \
        address})

/* The next such item, going from the last to start to the first; NULL at the end. */
static inline const void *usp_intervals_next(usp_interval_search *search) {
    while (search->left) {
        const usp_interval *interval =
            (const usp_interval *)(search->items + (search->left - 1) * search->item_size);
        search->left =
            interval->reach > search->address ? search->left - 1 : usp_before_block(search->left);
        if (interval->end > search->address)
            return interval;
    }
    return NULL;
}

#endif
