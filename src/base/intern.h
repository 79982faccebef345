/* A set of byte strings, numbered from 1 in the order they came, each with a value that starts as
 * zeros. Keys and values never move. Not thread-safe. */
#ifndef USP_BASE_INTERN_H
#define USP_BASE_INTERN_H

#include "base/alloc.h"
#include "base/arena.h"
#include "base/bytes.h"

typedef struct usp_interned {
    uint8_t *key; /* Aligned for any integer, and followed by a zero byte and the value. */
    uint32_t size;
    uint32_t hash;
} usp_interned;

/* Zero is empty; set `value_size` before the first use. */
typedef struct usp_interner {
    size_t value_size;
    USP_VECTOR(usp_interned) entries;
    uint32_t *slots;
    size_t slot_count;
    usp_arena arena;
} usp_interner;

/* The key's id, or 0 if there is no memory. A struct as a key must have no padding. */
uint32_t usp_intern(usp_interner *set, const void *key, size_t size);

/* The key's id, or 0 if it is not in the set. */
uint32_t usp_intern_find(const usp_interner *set, const void *key, size_t size);

/* The key's value, or NULL if there is no memory. */
void *usp_intern_value(usp_interner *set, const void *key, size_t size);

/* A lasting copy of `text`, or NULL if there is no memory. */
const char *usp_intern_text(usp_interner *set, const char *text);

static inline uint32_t usp_interned_count(const usp_interner *set) {
    return (uint32_t)set->entries.count;
}

static inline const void *usp_interned_key(const usp_interner *set, uint32_t id) {
    return set->entries.items[id - 1].key;
}

static inline size_t usp_interned_size(const usp_interner *set, uint32_t id) {
    return set->entries.items[id - 1].size;
}

static inline void *usp_interned_value(const usp_interner *set, uint32_t id) {
    const usp_interned *entry = &set->entries.items[id - 1];
    return entry->key + usp_align_up(entry->size + 1U, sizeof(uint64_t));
}

/* Leaves the set empty. */
void usp_interner_free(usp_interner *set);

#endif
