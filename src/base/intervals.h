/* Arrays of structs that begin with a usp_interval. Intervals may overlap. */
#ifndef USP_BASE_INTERVALS_H
#define USP_BASE_INTERVALS_H

#include "base/sorted.h"

typedef struct usp_interval {
    uint64_t start;
    uint64_t end;
    uint64_t reach; /* The highest end up to here, which tells a search when to stop. */
} usp_interval;

/* Makes the array searchable. One that is already in order of start keeps its order. */
static inline void usp_intervals_index(void *items, size_t count, size_t item_size) {
    usp_sort_by_key(items, count, item_size);
    uint64_t reach = 0;
    for (size_t i = 0; i < count; i++) {
        usp_interval *interval = (usp_interval *)((char *)items + i * item_size);
        interval->reach = reach = usp_max(reach, interval->end);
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
            (const usp_interval *)(search->items + --search->left * search->item_size);
        if (interval->reach <= search->address)
            break;
        if (interval->end > search->address)
            return interval;
    }
    return NULL;
}

#endif
