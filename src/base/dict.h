/* A hash table from integers to numbers or pointers, neither of which may be 0. For keys of any
 * other kind, there is intern.h. Not thread-safe. */
#ifndef USP_BASE_DICT_H
#define USP_BASE_DICT_H

#include "base/compiler.h"

typedef struct usp_dict_slot {
    uint64_t key;
    uintptr_t value; /* 0 in a free slot. */
} usp_dict_slot;

/* Zero is empty. */
typedef struct usp_dict {
    usp_dict_slot *slots;
    size_t capacity;
    size_t count;
} usp_dict;

/* 0 if the key is not there. */
uintptr_t usp_dict_get(const usp_dict *dict, uint64_t key);

/* Adds or replaces. False if out of memory. */
bool usp_dict_put(usp_dict *dict, uint64_t key, uintptr_t value);

/* False if the key is not there. */
bool usp_dict_remove(usp_dict *dict, uint64_t key);

void usp_dict_free(usp_dict *dict);

static inline void *usp_dict_pointer(const usp_dict *dict, uint64_t key) {
    return (void *)usp_dict_get(dict, key);
}

static inline bool usp_dict_put_pointer(usp_dict *dict, uint64_t key, const void *value) {
    return usp_dict_put(dict, key, (uintptr_t)value);
}

#endif
