#include "space/rule_cache.h"

#include "base/os.h"

enum { DEFAULT_BYTES = 1 << 20, LEAST_BYTES = 1 << 14, MOST_PROBES = 32 };

static _Atomic uint64_t last_generation;

static void start_generation(usp_cache *cache) {
    atomic_store(&cache->generation, atomic_fetch_add(&last_generation, 2) + 2);
}

static void *carve(uint8_t **next, size_t size) {
    void *part = *next;
    *next += size;
    return part;
}

bool usp_cache_init(usp_cache *cache, uint32_t bytes) {
    const size_t largest_pool = (size_t)USP_POOL_UNIT << USP_RULE_INDEX_BITS;
    size_t budget = bytes ? (size_t)usp_max(bytes, LEAST_BYTES) : DEFAULT_BYTES;
    size_t returns = (size_t)USP_BIT(usp_highest_bit(budget / 2));
    size_t samples = returns / 8, hints = returns / sizeof(uint64_t),
           interned = usp_clamp(returns / 32, 1 << 16);
    size_t tables = returns + samples + hints + interned;
    /* The slack lets the last rule be addressed as a whole usp_rule. */
    size_t pool = usp_clamp(budget - tables - sizeof(usp_rule), largest_pool);
    cache->bytes = tables + pool + sizeof(usp_rule);
    uint8_t *next = usp_pages_alloc(cache->bytes);
    if (!next)
        return false;
    cache->returns = (usp_cache_table){carve(&next, returns), returns / sizeof(uint64_t) - 1};
    cache->samples = (usp_cache_table){carve(&next, samples), samples / sizeof(uint64_t) - 1};
    cache->hints = carve(&next, hints);
    cache->interned = carve(&next, interned);
    cache->interned_mask = (uint32_t)(interned / sizeof(uint16_t) - 1);
    cache->pool = next;
    cache->pool_units = (uint32_t)(pool / USP_POOL_UNIT);
    atomic_store(&cache->pool_used, 1); /* Place 0 means none. */
    start_generation(cache);
    return true;
}

void usp_cache_free(usp_cache *cache) {
    usp_pages_free((void *)cache->returns.entries, cache->bytes);
}

static usp_shape shape_of(const usp_arch *arch, const usp_rule *rule, usp_rule_summary *out) {
    bool has_link = arch->link != USP_NO_REGISTER;
    unsigned harmless = USP_RULE_DERIVED | USP_RULE_SIGNED_RETURN;
    harmless |= has_link ? 0 : USP_RULE_FRAME_POINTER;
    if (rule->flags & USP_RULE_OUTERMOST)
        return USP_SHAPE_OUTERMOST;
    if ((rule->flags & ~harmless) || rule->cfa.kind != USP_LOCATION_IS)
        return USP_SHAPE_GENERAL;
    for (unsigned i = 0; i < rule->count; i++) {
        usp_location saved = rule->saved[i];
        if (saved.kind != USP_LOCATION_AT || saved.base != USP_CFA || saved.target == arch->sp ||
            saved.offset > -arch->word_size || saved.offset == INT32_MIN) /* Walks negate it. */
            return USP_SHAPE_GENERAL;
        if (saved.offset < out->lowest_offset)
            out->lowest_offset = saved.offset;
        if (saved.target == arch->fp)
            out->fp_offset = saved.offset;
        if (saved.target == arch->pc || saved.target == arch->link) /* The pc comes last. */
            out->return_offset = saved.offset;
    }
    if (has_link ? !out->return_offset : out->return_offset != -arch->word_size)
        return USP_SHAPE_GENERAL;
    if (rule->cfa.base == arch->fp)
        return USP_SHAPE_FP;
    int64_t size = rule->cfa.offset;
    return rule->cfa.base == arch->sp && size + out->lowest_offset >= 0 &&
                   size % arch->word_size == 0
               ? USP_SHAPE_SP
               : USP_SHAPE_GENERAL;
}

static uint16_t stride_of(const usp_arch *arch, const usp_rule *rule, const usp_rule_summary *is) {
    int32_t word = arch->word_size, words = rule->cfa.offset / word;
    /* A derived frame's caller must follow a call, so derived strides are for those that do. */
    bool is_derived = is->trust != USP_TRUST_CFI;
    if (is_derived && !is->follows_call)
        return USP_NO_STRIDE;
    if (is->shape == USP_SHAPE_SP && words <= UINT8_MAX)
        return (uint16_t)(words + (is_derived ? USP_STRIDE_DERIVED : 0));
    bool is_chained = is->shape == USP_SHAPE_FP && rule->cfa.offset == 2 * word &&
                      is->fp_offset == -2 * word && is->return_offset == -word;
    return is_chained ? (uint16_t)(USP_STRIDE_CHAINED + is->trust) : USP_NO_STRIDE;
}

/* The rule's place in the pool, or 0 if there is no room. */
static uint16_t add_to_pool(usp_cache *cache, const usp_arch *arch, const usp_cache_item *item) {
    size_t size = usp_rule_size(item->rule);
    unsigned units =
        (unsigned)(offsetof(usp_cached_rule, rule) + size + USP_POOL_UNIT - 1) / USP_POOL_UNIT;
    unsigned place = atomic_load(&cache->pool_used);
    do {
        if (place + units > cache->pool_units)
            return 0;
    } while (!atomic_compare_exchange_weak(&cache->pool_used, &place, place + units));
    usp_rule_summary head = {.trust = usp_rule_trust(item->rule),
                             .follows_call = item->follows_call};
    head.shape = (uint8_t)shape_of(arch, item->rule, &head);
    head.stride = stride_of(arch, item->rule, &head);
    uint8_t *stored = cache->pool + (size_t)place * USP_POOL_UNIT;
    memcpy(stored, &head, sizeof head);
    memcpy(stored + offsetof(usp_cached_rule, rule), item->rule, size);
    atomic_fetch_add_explicit(&cache->rule_count, 1, memory_order_relaxed);
    return (uint16_t)place;
}

static uint16_t intern(usp_cache *cache, const usp_arch *arch, const usp_cache_item *item) {
    uint32_t hash = usp_rule_hash(item->rule);
    for (uint32_t probe = 0; probe < MOST_PROBES; probe++) {
        _Atomic uint16_t *slot = &cache->interned[(hash + probe) & cache->interned_mask];
        uint16_t place = atomic_load_explicit(slot, memory_order_acquire);
        if (!place) {
            /* If two walkers race here, the pool just holds the rule twice. */
            place = add_to_pool(cache, arch, item);
            atomic_store_explicit(slot, place, memory_order_release);
            return place;
        }
        const usp_cached_rule *stored = usp_cache_rule(cache->pool, place);
        if (stored->is.follows_call == item->follows_call &&
            usp_rule_equal(&stored->rule, item->rule))
            return place;
    }
    return 0;
}

/* A count may lose a race; a locked add on every miss would cost more than that is worth. */
static size_t count_miss(usp_cache *cache, usp_miss kind) {
    size_t count = atomic_load_explicit(&cache->misses[kind], memory_order_relaxed);
    atomic_store_explicit(&cache->misses[kind], count + 1, memory_order_relaxed);
    return count;
}

static _Atomic uint64_t *choose_entry(usp_cache *cache, const usp_cache_item *item) {
    const usp_cache_table *table = item->after_call ? &cache->returns : &cache->samples;
    uint64_t granule = usp_cache_granule(item->key, item->after_call);
    _Atomic uint64_t *choices[] = {&table->entries[granule & table->mask],
                                   &table->entries[usp_cache_second_choice(granule) & table->mask]};
    for (size_t i = 0; i < USP_COUNT(choices); i++) {
        uint64_t entry = atomic_load_explicit(choices[i], memory_order_relaxed);
        if (!entry)
            count_miss(cache, USP_MISS_VACANT);
        if (!entry || usp_entry_has_key(entry, item->key))
            return choices[i];
    }
    /* A victim returns by its own next miss, to its other choice if that is free. */
    return choices[usp_hash(count_miss(cache, USP_MISS_EVICTING)) >> 31];
}

/* A removal does not wait for walkers, so one of them may come here with the rule of a module that
 * is gone. It first reserves the entry, with a key that no lookup matches. Then either it sees that
 * the generation has changed, or the removal sees the reservation and clears it. */
static bool publish(usp_cache *cache, const usp_cache_item *item, uint64_t entry) {
    const uint64_t tickets = ((uint64_t)USP_LOWEST_KEY << USP_RULE_INDEX_BITS) - 1;
    _Atomic uint64_t *slot = choose_entry(cache, item);
    uint64_t ticket =
        1 + atomic_fetch_add_explicit(&cache->tickets, 1, memory_order_relaxed) % tickets;
    atomic_store(slot, ticket);
    bool is_current =
        item->generation % 2 == 0 && atomic_load(&cache->generation) == item->generation;
    return atomic_compare_exchange_strong(slot, &ticket, is_current ? entry : 0) && is_current;
}

const usp_cached_rule *usp_cache_store(usp_cache *cache, const usp_arch *arch,
                                       const usp_cache_item *item) {
    /* Bytecode stays in its module, which may be unloaded while the pool lives on. */
    if (item->key < USP_LOWEST_KEY || item->key >= 2 * USP_ADDRESS_KEYS ||
        usp_rule_has_expression(item->rule)) {
        count_miss(cache, USP_MISS_UNFIT);
        return NULL;
    }
    uint16_t place = intern(cache, arch, item);
    if (!place) {
        count_miss(cache, USP_MISS_FULL);
        return NULL;
    }
    return publish(cache, item, item->key << USP_RULE_INDEX_BITS | place)
               ? usp_cache_rule(cache->pool, place)
               : NULL;
}

static void drop_entry(const usp_cache_table *table, uint64_t index, uint64_t first,
                       uint64_t last) {
    _Atomic uint64_t *entry = &table->entries[index & table->mask];
    uint64_t value = atomic_load(entry), key = value >> USP_RULE_INDEX_BITS;
    if (value && (key < USP_LOWEST_KEY || (key >= first && key <= last)))
        atomic_store(entry, 0);
}

static void drop_from(const usp_cache_table *table, bool after_call, uint64_t first,
                      uint64_t last) {
    uint64_t start = usp_cache_granule(first, after_call);
    uint64_t span = usp_cache_granule(last, after_call) - start;
    for (uint64_t i = 0; i <= usp_min(span, table->mask); i++) {
        drop_entry(table, start + i, first, last);
        if (span < table->mask)
            drop_entry(table, usp_cache_second_choice(start + i), first, last);
    }
}

void usp_cache_drop(usp_cache *cache, uint64_t first, uint64_t last) {
    atomic_fetch_or(&cache->generation, 1);
    drop_from(&cache->returns, true, first, last);
    drop_from(&cache->samples, false, first, last);
    start_generation(cache);
}

void usp_cache_after_fork(usp_cache *cache) {
    if (atomic_load(&cache->generation) % 2)
        usp_cache_drop(cache, 0, 2 * USP_ADDRESS_KEYS);
}
