/* A hash table from addresses to blocks, in pages of its own. Not thread-safe. */
#ifndef HEAP_ADDRESS_MAP_H
#define HEAP_ADDRESS_MAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct block {
    uint64_t address; /* 0 in a free slot. */
    uint64_t size;
    uint32_t site; /* An offset in the tally; 0 for none. */
} block;

/* Zero is empty. */
typedef struct address_map {
    block *slots;
    size_t capacity, count;
    atomic_uintptr_t hint; /* `slots`, with the logarithm of `capacity` in its low bits. */
} address_map;

/* Zeroed pages that a forked child does not get, or NULL. */
void *private_pages(size_t size);

/* The entry of `address`, with a `site` of 0 if it is new. NULL if there is no memory. */
block *map_entry(address_map *map, uint64_t address);

/* Starts to load the slot of `address`. Thread-safe. */
void map_prefetch(const address_map *map, uint64_t address);

/* Its capacity. Thread-safe. */
size_t map_room(const address_map *map);

/* Removes the entry and returns it; all zeros if there was none. */
block map_take(address_map *map, uint64_t address);

#endif
