/* A hash table from 64-bit keys to pointers. Not thread-safe. */
#ifndef USP_SYMBOLS_MAP_H
#define USP_SYMBOLS_MAP_H

#include "base/bytes.h"

typedef struct usp_map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot. */
} usp_map_slot;

/* Zero is empty. */
typedef struct usp_map {
    usp_map_slot *slots;
    size_t capacity;
    size_t count;
} usp_map;

void *usp_map_get(const usp_map *map, uint64_t key);

/* Adds or replaces; `value` is not NULL. False if out of memory. */
bool usp_map_put(usp_map *map, uint64_t key, const void *value);

void usp_map_free(usp_map *map);

uint64_t usp_hash_string(const char *string);

#endif
