/* The anonymous mappings of a process. Unlike a block, one can be freed in part. */
#ifndef HEAP_MAPPINGS_H
#define HEAP_MAPPINGS_H

#include "address_map.h"
#include "store.h"

/* Zero is empty. Not thread-safe. */
typedef struct mappings {
    block *items; /* By falling address, which is the order in which the kernel hands them out. */
    size_t count, capacity;
} mappings;

/* For a range in which there is none. False if there is no memory. */
bool mappings_add(mappings *self, block mapping);

/* Takes the range out of the mappings and their sites. Returns whether any was in it. */
bool mappings_remove(mappings *self, store *tally, uint64_t start, uint64_t end);

#endif
