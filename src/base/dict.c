#include "base/dict.h"

#include "base/alloc.h"
#include "base/hash.h"

static usp_dict_slot *slot_for(const usp_dict *dict, uint64_t key) {
    for (size_t index = usp_hash(key);; index++) {
        usp_dict_slot *slot = &dict->slots[index & (dict->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

uintptr_t usp_dict_get(const usp_dict *dict, uint64_t key) {
    return dict->count ? slot_for(dict, key)->value : 0;
}

static bool grow(usp_dict *dict) {
    enum { SMALLEST = 64, LARGE = 1 << 14 };
    /* The analyser fills a small table for each function, and rehashing those is what costs. */
    size_t capacity = dict->capacity * (dict->capacity < LARGE ? 4 : 2);
    usp_dict grown = {.capacity = capacity ? capacity : SMALLEST, .count = dict->count};
    grown.slots = usp_alloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < dict->capacity; i++)
        if (dict->slots[i].value)
            *slot_for(&grown, dict->slots[i].key) = dict->slots[i];
    usp_free(dict->slots);
    *dict = grown;
    return true;
}

bool usp_dict_put(usp_dict *dict, uint64_t key, uintptr_t value) {
    if (dict->count >= dict->capacity / 8 * 5 && !grow(dict))
        return false;
    usp_dict_slot *slot = slot_for(dict, key);
    dict->count += !slot->value;
    *slot = (usp_dict_slot){key, value};
    return true;
}

/* Later slots of the run move up into the gap, unless that is before their own place. */
bool usp_dict_remove(usp_dict *dict, uint64_t key) {
    if (!usp_dict_get(dict, key))
        return false;
    size_t mask = dict->capacity - 1, gap = (size_t)(slot_for(dict, key) - dict->slots);
    for (size_t at = (gap + 1) & mask; dict->slots[at].value; at = (at + 1) & mask) {
        size_t displacement = (at - usp_hash(dict->slots[at].key)) & mask;
        if (displacement >= ((at - gap) & mask)) {
            dict->slots[gap] = dict->slots[at];
            gap = at;
        }
    }
    dict->slots[gap].value = 0;
    dict->count--;
    return true;
}

void usp_dict_free(usp_dict *dict) {
    usp_free(dict->slots);
    *dict = (usp_dict){0};
}
