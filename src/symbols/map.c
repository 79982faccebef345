#include "symbols/map.h"

#include "base/alloc.h"
#include "base/hash.h"

static usp_map_slot *slot_for(const usp_map *map, uint64_t key) {
    size_t index = usp_hash(key);
    for (;; index++) {
        usp_map_slot *slot = &map->slots[index & (map->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

void *usp_map_get(const usp_map *map, uint64_t key) {
    return map->count ? slot_for(map, key)->value : NULL;
}

static bool grow(usp_map *map) {
    usp_map grown = {.capacity = map->capacity ? 2 * map->capacity : 16, .count = map->count};
    grown.slots = usp_alloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *slot_for(&grown, map->slots[i].key) = map->slots[i];
    usp_free(map->slots);
    *map = grown;
    return true;
}

bool usp_map_put(usp_map *map, uint64_t key, const void *value) {
    if (map->count >= map->capacity / 4 * 3 && !grow(map))
        return false;
    usp_map_slot *slot = slot_for(map, key);
    map->count += !slot->value;
    *slot = (usp_map_slot){key, (void *)value};
    return true;
}

void usp_map_free(usp_map *map) {
    usp_free(map->slots);
    *map = (usp_map){0};
}

/* FNV-1a. */
uint64_t usp_hash_string(const char *string) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *string; string++)
        hash = (hash ^ (uint8_t)*string) * 0x100000001b3;
    return hash;
}
