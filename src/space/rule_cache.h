/* The rule cache: lock-free, exact, and async-signal-safe.
 *
 * A program has many return addresses but few kinds of frame. A rule without its frame's size is a
 * shape, and each shape is stored once. An entry is one word:
 *
 *     63          62 .. 48   47 .. 12   11 .. 3     2 .. 0
 *     unloadable  shape      address    frame size  address
 *
 * The address's bits that the size displaces follow from the entry's place in the table. So a
 * single load gives a right answer or a miss, whatever other threads are writing, and gives the
 * place of the next return address too. */
#ifndef USP_SPACE_RULE_CACHE_H
#define USP_SPACE_RULE_CACHE_H

#include "base/hash.h"
#include "formats/image.h"

#include <stdatomic.h>
#include <unspool/walk.h>

/* 0 is none. */
typedef uint64_t usp_entry;

enum { USP_ENTRY_SIZE = 0xff8, USP_ADDRESS_BITS = 48, USP_SHAPE_BITS = 15, USP_SHAPE_UNIT = 32 };

#define USP_ADDRESS_MASK (USP_BIT(USP_ADDRESS_BITS) - 1)
#define USP_ENTRY_UNLOADABLE USP_BIT(63)

/* In the first two, the return address and every saved register lie in the frame at fixed offsets
 * from the CFA, so they can be applied with no more than the sp and fp. */
typedef enum usp_shape_kind {
    USP_SHAPE_NONE,
    USP_SHAPE_SP, /* cfa = sp + offset + the entry's size */
    USP_SHAPE_FP, /* cfa = fp + offset */
    USP_SHAPE_OUTERMOST,
    USP_SHAPE_GENERAL
} usp_shape_kind;

/* The kinds of frame that have loops of their own, each plus its trust: one whose entry has all of
 * its size, and a plain link of the frame-pointer chain. */
enum { USP_RUN_SIZED = 0x10, USP_RUN_CHAINED = 0x20 };

/* What a walk would otherwise have to work out from the rule at each step. */
typedef struct usp_shape_summary {
    uint8_t kind;
    uint8_t run; /* Or 0. */
    usp_trust trust;
    uint8_t unused;
    int32_t return_offset; /* From the CFA, as are the next two. */
    int32_t fp_offset;     /* 0 if the fp is not saved. */
    int32_t lowest_offset;
} usp_shape_summary;

typedef struct usp_shape {
    usp_shape_summary is;
    usp_rule rule; /* Only its first usp_rule_size bytes exist. */
} usp_shape;

typedef enum usp_miss {
    USP_MISS_VACANT,
    USP_MISS_EVICTING,
    USP_MISS_FULL,
    USP_MISS_UNFIT,
    USP_MISS_KINDS
} usp_miss;

typedef struct usp_cache {
    /* Return addresses index this by their low bits, so that the calls of a function share a cache
     * line, and a range of code is cheap to drop. The part in use grows with the code walked. */
    _Atomic usp_entry *returns;
    atomic_size_t mask; /* Of the offsets in bytes of that part. */
    uint8_t *shapes;    /* Only grows. The first is USP_SHAPE_NONE. */
    /* An interrupted pc is seldom seen twice, but its row is. See row_cache.c. */
    struct usp_row_bucket *rows;
    size_t row_mask;
    /* Changes before and after entries are dropped, and is never the same in two caches. */
    _Atomic uint64_t generation;
    _Atomic uint64_t loader_state; /* The host's, for which the unloadable entries hold. */
    /* The frame size last seen in each 32 bytes of code, in words. Only ever a guess, but dense
     * enough for the first-level cache, so a walk can run ahead while the entry is loading. */
    _Atomic uint8_t *hints;
    size_t hint_mask;
    size_t largest_mask;
    _Atomic uint16_t *interned; /* A hash set of shapes. */
    uint32_t interned_mask;
    uint32_t shape_units;
    size_t bytes;
    char apart_from_readers[64];
    atomic_uint tickets;
    atomic_uint shape_units_used;
    atomic_uint shape_count;
    atomic_size_t filled; /* Entries, since the table last grew. */
    atomic_bool has_rows;
    _Atomic uint64_t unloadable_stores, unloadable_dropped;
    atomic_size_t misses[USP_MISS_KINDS];
} usp_cache;

/* The bytes that it has grown to. */
size_t usp_cache_size(const usp_cache *cache);

/* These two are not async-signal-safe. `bytes` may be 0 for the default. */
bool usp_cache_init(usp_cache *cache, uint32_t bytes);
void usp_cache_free(usp_cache *cache);

static inline size_t usp_entry_size(usp_entry entry) {
    return entry & USP_ENTRY_SIZE;
}

static inline size_t usp_entry_shape_index(usp_entry entry) {
    return (size_t)(entry >> USP_ADDRESS_BITS & (USP_BIT(USP_SHAPE_BITS) - 1));
}

static inline const usp_shape *usp_entry_shape(const usp_cache *cache, usp_entry entry) {
    return (const usp_shape *)(cache->shapes + usp_entry_shape_index(entry) * USP_SHAPE_UNIT);
}

void usp_entry_rule(const usp_cache *cache, usp_entry entry, usp_rule *rule);

/* For an entry from one of the address's places. One without a shape can match too. */
static inline bool usp_entry_is_for(usp_entry entry, uint64_t pc) {
    return !(((entry & USP_ADDRESS_MASK) ^ pc) & ~(uint64_t)USP_ENTRY_SIZE);
}

static inline size_t usp_cache_mask(const usp_cache *cache) {
    return atomic_load_explicit(&cache->mask, memory_order_relaxed);
}

/* Libraries that are alike have their calls at the same offsets in different pages, so the page's
 * number is mixed in. Applied twice, this gives those bits of the address back. */
static inline uint64_t usp_mix_page(uint64_t pc) {
    return pc ^ pc >> 9;
}

static inline _Atomic usp_entry *usp_place_at(const usp_cache *cache, uint64_t offset) {
    return (_Atomic usp_entry *)((uintptr_t)cache->returns + (size_t)offset);
}

static inline _Atomic usp_entry *usp_first_choice(const usp_cache *cache, size_t mask,
                                                  uint64_t pc) {
    return usp_place_at(cache, usp_mix_page(pc) & mask);
}

static inline _Atomic usp_entry *usp_second_choice(const usp_cache *cache, size_t mask,
                                                   uint64_t pc) {
    return usp_place_at(cache, (usp_mix_page(pc) ^ (usp_hash(pc >> 3) | 1) << 12) & mask);
}

static USP_ALWAYS_INLINE usp_entry usp_cache_find_return(const usp_cache *cache, uint64_t pc) {
    size_t mask = usp_cache_mask(cache);
    usp_entry entry = atomic_load_explicit(usp_first_choice(cache, mask, pc), memory_order_acquire);
    if (USP_UNLIKELY(!usp_entry_is_for(entry, pc))) {
        entry = atomic_load_explicit(usp_second_choice(cache, mask, pc), memory_order_acquire);
        if (!usp_entry_is_for(entry, pc))
            return 0;
    }
    return USP_LIKELY(usp_entry_shape_index(entry)) ? entry : 0;
}

usp_entry usp_cache_find_row(const usp_cache *cache, uint64_t pc);
void usp_cache_prefetch_row(const usp_cache *cache, uint64_t pc);

static inline usp_entry usp_cache_find(const usp_cache *cache, usp_query query) {
    return query.after_call ? usp_cache_find_return(cache, query.pc)
                            : usp_cache_find_row(cache, query.pc);
}

static inline _Atomic uint8_t *usp_cache_hint_for(const usp_cache *cache, uint64_t pc) {
    return &cache->hints[(pc >> 5) & cache->hint_mask];
}

typedef struct usp_cache_item {
    usp_query query; /* A return address must have passed as one. */
    usp_range row;   /* Holds an interrupted pc, and has one rule throughout. */
    const usp_rule *rule;
    uint64_t generation; /* The cache's, from before the rule was looked up. */
    /* For a library that can be unloaded: the host's state from then, and its function for that. */
    uint64_t loader_state;
    uint64_t (*loader_state_now)(void);
} usp_cache_item;

/* 0 if the rule cannot be cached, or if its module may have been removed since. */
usp_entry usp_cache_store(usp_cache *cache, const usp_arch *arch, const usp_cache_item *item);

/* Drops the entries for the addresses from `first` to `last`. */
void usp_cache_drop(usp_cache *cache, uint64_t first, uint64_t last);

/* Drops the entries of all unloadable libraries, and notes the state in which that was needed. */
void usp_cache_drop_unloadable(usp_cache *cache, uint64_t loader_state);

static inline usp_trust usp_rule_trust(const usp_rule *rule) {
    if (rule->flags & USP_RULE_FRAME_POINTER)
        return USP_TRUST_FRAME_POINTER;
    return rule->flags & USP_RULE_DERIVED ? USP_TRUST_ANALYSIS : USP_TRUST_CFI;
}

#endif
