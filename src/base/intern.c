#include "base/intern.h"

#include "base/hash.h"

static uint32_t hash_of(const uint8_t *key, size_t size) {
    uint64_t hash = size, tail = 0;
    for (; size >= sizeof hash; key += sizeof hash, size -= sizeof hash)
        hash = usp_hash_step(hash, usp_load64(key));
    while (size--)
        tail = tail << 8 | key[size];
    return (uint32_t)usp_hash_step(hash, tail);
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *slot_for(const usp_interner *set, const void *key, size_t size, uint32_t hash) {
    for (size_t index = hash;; index++) {
        uint32_t *slot = &set->slots[index & (set->slot_count - 1)];
        if (!*slot)
            return slot;
        const usp_interned *entry = &set->entries.items[*slot - 1];
        if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size)))
            return slot;
    }
}

static bool grow(usp_interner *set) {
    size_t count = set->slot_count ? 2 * set->slot_count : 64;
    uint32_t *slots = count <= INT32_MAX ? usp_alloc(count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    usp_free(set->slots);
    set->slots = slots;
    set->slot_count = count;
    for (uint32_t id = 1; id <= set->entries.count; id++) {
        const usp_interned *entry = &set->entries.items[id - 1];
        *slot_for(set, entry->key, entry->size, entry->hash) = id;
    }
    return true;
}

uint32_t usp_intern(usp_interner *set, const void *key, size_t size) {
    if (size > INT32_MAX || (set->entries.count >= set->slot_count / 2 && !grow(set)))
        return 0;
    uint32_t hash = hash_of(key, size), *slot = slot_for(set, key, size, hash);
    if (*slot)
        return *slot;
    size_t room = (size_t)usp_align_up(size + 1, sizeof(uint64_t)) + set->value_size;
    uint8_t *copy = usp_arena_alloc(&set->arena, room, 1);
    if (!copy || !usp_vector_push(&set->entries, (usp_interned){copy, (uint32_t)size, hash}))
        return 0;
    if (size)
        memcpy(copy, key, size);
    return *slot = usp_interned_count(set);
}

uint32_t usp_intern_find(const usp_interner *set, const void *key, size_t size) {
    return set->slots ? *slot_for(set, key, size, hash_of(key, size)) : 0;
}

void *usp_intern_value(usp_interner *set, const void *key, size_t size) {
    uint32_t id = usp_intern(set, key, size);
    return id ? usp_interned_value(set, id) : NULL;
}

const char *usp_intern_text(usp_interner *set, const char *text) {
    uint32_t id = usp_intern(set, text, strlen(text));
    return id ? usp_interned_key(set, id) : NULL;
}

void usp_interner_free(usp_interner *set) {
    usp_free(set->entries.items);
    usp_free(set->slots);
    usp_arena_free(&set->arena);
    *set = (usp_interner){.value_size = set->value_size};
}
