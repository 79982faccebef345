#include "address_map.h"

#include <sys/mman.h>

void *private_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, size, MADV_DONTFORK);
    return pages;
}

/* Neighbouring blocks are used together, so they get neighbouring slots. */
static size_t home_of(size_t capacity, uint64_t address) {
    uint64_t region = ((address >> 8) ^ (address & 15) << 40) * 0x9e3779b97f4a7c15U;
    return (size_t)((region >> 32) + (address >> 4)) & (capacity - 1);
}

enum { LOW_BITS = 63 };

size_t map_room(const address_map *map) {
    return (size_t)1 << (atomic_load_explicit(&map->hint, memory_order_relaxed) & LOW_BITS);
}

void map_prefetch(const address_map *map, uint64_t address) {
    enum { LINE = 64 };
    uintptr_t hint = atomic_load_explicit(&map->hint, memory_order_relaxed);
    uintptr_t slot = (hint & ~(uintptr_t)LOW_BITS) +
                     home_of((size_t)1 << (hint & LOW_BITS), address) * sizeof(block);
    __builtin_prefetch((const void *)slot, 1);
    __builtin_prefetch((const void *)(slot + LINE), 1);
}

static block *find(const address_map *map, uint64_t address) {
    size_t at = home_of(map->capacity, address);
    while (map->slots[at].address && map->slots[at].address != address)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static bool grow(address_map *map) {
    enum { FIRST_CAPACITY = 1024 };
    address_map larger = {NULL, map->capacity ? 2 * map->capacity : FIRST_CAPACITY, map->count, 0};
    if (larger.capacity > SIZE_MAX / sizeof(block) ||
        !(larger.slots = private_pages(larger.capacity * sizeof(block))))
        return false;
    madvise(larger.slots, larger.capacity * sizeof(block), MADV_HUGEPAGE);
    /* A page that is first read and then written would fault twice. */
    for (size_t i = 0; i < larger.capacity; i += 128)
        *(volatile uint64_t *)&larger.slots[i].address = 0;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].address)
            *find(&larger, map->slots[i].address) = map->slots[i];
    if (map->slots)
        munmap(map->slots, map->capacity * sizeof(block));
    map->slots = larger.slots;
    map->capacity = larger.capacity;
    atomic_store(&map->hint, (uintptr_t)map->slots | (uintptr_t)__builtin_ctzll(map->capacity));
    return true;
}

block *map_entry(address_map *map, uint64_t address) {
    if (map->count >= map->capacity / 2 && !grow(map))
        return NULL;
    block *entry = find(map, address);
    if (!entry->address) {
        *entry = (block){.address = address};
        map->count++;
    }
    return entry;
}

block map_take(address_map *map, uint64_t address) {
    block *entry = map->count ? find(map, address) : NULL;
    if (!entry || !entry->address)
        return (block){0};
    block taken = *entry;
    /* Entries that had to pass this slot move back, so that none is cut off from its home. */
    size_t mask = map->capacity - 1, hole = (size_t)(entry - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(map->capacity, map->slots[at].address)) & mask) >=
            ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].address = 0;
    map->count--;
    return taken;
}
