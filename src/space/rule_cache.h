/* The rule cache: lock-free, exact, and async-signal-safe.
 *
 * A program has many return addresses but few distinct rules. Each rule is stored once, in a pool
 * that only grows, and a table entry is one word: the whole key, and the rule's place in the pool.
 * A single load therefore gives a right answer or a miss, whatever other threads are writing. */
#ifndef USP_SPACE_RULE_CACHE_H
#define USP_SPACE_RULE_CACHE_H

#include "arch/arch.h"
#include "base/hash.h"

#include <stdatomic.h>
#include <unspool/walk.h>

/* Keys below this are addresses. Those from here up to twice this are keys; see keys.h. */
#define USP_ADDRESS_KEYS USP_BIT(48)

/* Lower keys mark entries that are empty or being written. */
enum { USP_LOWEST_KEY = 256 };

enum { USP_RULE_INDEX_BITS = 15, USP_POOL_UNIT = 16 };

/* The shapes of rule that can be applied with no more than the sp and fp. In both, the return
 * address and every saved register lie in the frame, at fixed offsets from the CFA. */
typedef enum usp_shape {
    USP_SHAPE_SP, /* cfa = sp + offset */
    USP_SHAPE_FP, /* cfa = fp + offset */
    USP_SHAPE_OUTERMOST,
    USP_SHAPE_GENERAL
} usp_shape;

/* A stride is the size in words of a frame of USP_SHAPE_SP, in one byte like a hint, plus this if
 * the rule is derived. Comparing it with a hint tells all that a bulk walk needs to know. A frame
 * that is a plain link of the frame-pointer chain has USP_STRIDE_CHAINED plus its trust instead. */
enum { USP_STRIDE_DERIVED = 0x100, USP_NO_STRIDE = 0x200, USP_STRIDE_CHAINED = 0x400 };

/* What a walk would otherwise have to work out from the rule at each step. */
typedef struct usp_rule_summary {
    uint16_t stride;
    uint8_t shape;
    usp_trust trust;
    bool follows_call;     /* The address has passed the checks that a guess must pass. */
    int32_t return_offset; /* From the CFA, as are the next two. */
    int32_t fp_offset;     /* 0 if the fp is not saved. */
    int32_t lowest_offset;
} usp_rule_summary;

typedef struct usp_cached_rule {
    usp_rule_summary is;
    usp_rule rule; /* Only its first usp_rule_size bytes exist. */
} usp_cached_rule;

typedef struct usp_cache_table {
    _Atomic uint64_t *entries;
    uint64_t mask;
} usp_cache_table;

typedef enum usp_miss {
    USP_MISS_VACANT,
    USP_MISS_EVICTING,
    USP_MISS_FULL,
    USP_MISS_UNFIT,
    USP_MISS_KINDS
} usp_miss;

typedef struct usp_cache {
    /* An address has one rule as a sampled pc and another as a return address. Apart, the many
     * sampled pcs, each seen rarely, cannot push out the return addresses. */
    usp_cache_table returns, samples;
    /* The stride last seen in each 32 bytes of code. Only ever a guess, but dense enough to stay in
     * the first-level cache, so a walk can run ahead while the exact entry is loading. */
    _Atomic uint8_t *hints;
    uint8_t *pool;
    uint32_t pool_units;
    _Atomic uint16_t *interned; /* A hash set of places in the pool. */
    uint32_t interned_mask;
    size_t bytes;
    /* Is odd while entries are dropped and new afterwards, and is never the same in two caches. */
    _Atomic uint64_t generation;
    char apart_from_readers[64];
    atomic_uint tickets;
    atomic_uint pool_used;
    atomic_uint rule_count;
    atomic_size_t misses[USP_MISS_KINDS];
} usp_cache;

/* These two are not async-signal-safe. `bytes` may be 0 for the default. */
bool usp_cache_init(usp_cache *cache, uint32_t bytes);
void usp_cache_free(usp_cache *cache);

/* Return addresses index the table by their low bits, so that the call sites of a function share
 * a cache line, and a range of code is cheap to drop. */
static inline uint64_t usp_cache_granule(uint64_t key, bool after_call) {
    return after_call ? key >> 3 : key;
}

static inline uint64_t usp_cache_second_choice(uint64_t granule) {
    return usp_hash(granule);
}

static inline bool usp_entry_has_key(uint64_t entry, uint64_t key) {
    return entry >> USP_RULE_INDEX_BITS == key;
}

static inline uint16_t usp_cache_place(uint64_t entry) {
    return entry & (USP_BIT(USP_RULE_INDEX_BITS) - 1);
}

static inline const usp_cached_rule *usp_cache_rule(const uint8_t *pool, uint16_t place) {
    return (const usp_cached_rule *)(pool + (size_t)place * USP_POOL_UNIT);
}

static inline uint64_t usp_cache_entry(const usp_cache_table *table, uint64_t index) {
    return atomic_load_explicit(&table->entries[index & table->mask], memory_order_acquire);
}

/* 0 on a miss. `key` must be at least USP_LOWEST_KEY. */
static inline uint64_t usp_cache_find_entry(const usp_cache *cache, uint64_t key, bool after_call) {
    const usp_cache_table *table = after_call ? &cache->returns : &cache->samples;
    uint64_t granule = usp_cache_granule(key, after_call), entry = usp_cache_entry(table, granule);
    /* No entry: the first choice was free, or has been dropped since. */
    if (USP_LIKELY(usp_entry_has_key(entry, key)) || !entry)
        return entry;
    entry = usp_cache_entry(table, usp_cache_second_choice(granule));
    return usp_entry_has_key(entry, key) ? entry : 0;
}

/* The rule lives as long as the cache. */
static inline const usp_cached_rule *usp_cache_find(const usp_cache *cache, uint64_t key,
                                                    bool after_call) {
    uint64_t entry = usp_cache_find_entry(cache, key, after_call);
    return entry ? usp_cache_rule(cache->pool, usp_cache_place(entry)) : NULL;
}

/* Starts loading the entry that a return address is likeliest to have. */
static inline void usp_cache_prefetch(const usp_cache *cache, uint64_t key) {
    USP_PREFETCH(&cache->returns.entries[usp_cache_granule(key, true) & cache->returns.mask]);
}

/* There are as many hints as entries for return addresses. */
static inline _Atomic uint8_t *usp_cache_hint_for(const usp_cache *cache, uint64_t pc) {
    return &cache->hints[(pc >> 5) & cache->returns.mask];
}

/* For a rule of USP_SHAPE_SP. Walkers share the hints, so one that is right is not written again.
 */
static inline void usp_cache_hint(const usp_cache *cache, uint64_t pc,
                                  const usp_cached_rule *rule) {
    _Atomic uint8_t *hint = usp_cache_hint_for(cache, pc);
    if (atomic_load_explicit(hint, memory_order_relaxed) != (uint8_t)rule->is.stride)
        atomic_store_explicit(hint, (uint8_t)rule->is.stride, memory_order_relaxed);
}

typedef struct usp_cache_item {
    uint64_t key;
    bool after_call;
    bool follows_call;
    const usp_rule *rule;
    uint64_t generation; /* The cache's, from before the rule was looked up. */
} usp_cache_item;

/* NULL if the rule cannot be cached, or if its module may have been removed since. */
const usp_cached_rule *usp_cache_store(usp_cache *cache, const usp_arch *arch,
                                       const usp_cache_item *item);

/* Drops the entries for keys from `first` to `last`. */
void usp_cache_drop(usp_cache *cache, uint64_t first, uint64_t last);

/* In a forked child, finishes the drop that another thread was making. */
void usp_cache_after_fork(usp_cache *cache);

static inline usp_trust usp_rule_trust(const usp_rule *rule) {
    if (rule->flags & USP_RULE_FRAME_POINTER)
        return USP_TRUST_FRAME_POINTER;
    return rule->flags & USP_RULE_DERIVED ? USP_TRUST_ANALYSIS : USP_TRUST_CFI;
}

#endif
