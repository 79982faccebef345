#include "space/rule_cache.h"

#include "base/os.h"
#include "space/row_cache.h"
#include "space/shapes.h"

enum { LEAST_BYTES = 1 << 14, FIRST_TABLE = 1 << 16, GROWTH = 4 };

static void start_generation(usp_cache *cache) {
    static _Atomic uint64_t last;
    atomic_store(&cache->generation, atomic_fetch_add(&last, 1) + 1);
}

static void *carve(uint8_t **next, size_t size) {
    void *part = *next;
    *next += size;
    return part;
}

bool usp_cache_init(usp_cache *cache, uint32_t bytes) {
    const size_t largest_pool = (size_t)USP_SHAPE_UNIT << USP_SHAPE_BITS;
    const size_t by_default = sizeof(void *) == 8 ? 18 << 20 : 4 << 20;
    size_t budget = bytes ? (size_t)usp_max(bytes, LEAST_BYTES) : by_default;
    size_t returns =
        (size_t)USP_BIT(usp_highest_bit(usp_max(budget / 2, budget - usp_min(budget, 2 << 20))));
    size_t rows = usp_clamp(returns / 4, 1 << 17), hints = usp_clamp(returns / 8, 1 << 16);
    size_t interned = usp_clamp(returns / 16, 1 << 16), tables = returns + rows + hints + interned;
    /* The slack lets the last shape be addressed as a whole usp_rule. */
    size_t pool = usp_clamp(budget - tables - sizeof(usp_rule), largest_pool);
    cache->bytes = tables + pool + sizeof(usp_rule);
    uint8_t *next = usp_sparse_pages_alloc(cache->bytes);
    if (!next)
        return false;
    /* What a small program uses lies together, under one page table. */
    cache->rows = carve(&next, rows);
    cache->row_mask = rows / sizeof(usp_row_bucket) - 1;
    cache->hints = carve(&next, hints);
    cache->hint_mask = hints - 1;
    cache->interned = carve(&next, interned);
    cache->interned_mask = (uint32_t)(interned / sizeof(uint16_t) - 1);
    cache->shapes = carve(&next, (size_t)usp_align_up(pool + sizeof(usp_rule), sizeof(usp_entry)) -
                                     sizeof(usp_entry));
    cache->shape_units = (uint32_t)(pool / USP_SHAPE_UNIT);
    cache->returns = carve(&next, returns);
    cache->largest_mask = returns - sizeof(usp_entry);
    atomic_store(&cache->mask, usp_clamp(returns, FIRST_TABLE) - sizeof(usp_entry));
    atomic_store(&cache->shape_units_used, 1);
    start_generation(cache);
    return true;
}

size_t usp_cache_size(const usp_cache *cache) {
    size_t units = usp_clamp(atomic_load(&cache->shape_units_used), cache->shape_units);
    return cache->bytes - (cache->largest_mask - atomic_load(&cache->mask)) -
           (cache->shape_units - units) * USP_SHAPE_UNIT;
}

void usp_cache_free(usp_cache *cache) {
    usp_pages_free(cache->rows, cache->bytes);
}

/* A count may lose a race; a locked add on every miss would cost more than that is worth. */
static size_t add_one(atomic_size_t *counter) {
    size_t count = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, count + 1, memory_order_relaxed);
    return count;
}

/* Entries are not moved: most just miss once more. One that stays in reach is where it belongs. */
static void grow_if_crowded(usp_cache *cache) {
    size_t mask = usp_cache_mask(cache), size = mask + sizeof(usp_entry);
    if (add_one(&cache->filled) < size / sizeof(usp_entry) / 4 || mask == cache->largest_mask)
        return;
    atomic_store(&cache->filled, 0);
    atomic_compare_exchange_strong(&cache->mask, &mask,
                                   (size * GROWTH - sizeof(usp_entry)) & cache->largest_mask);
}

static _Atomic usp_entry *choose_place(usp_cache *cache, uint64_t pc) {
    size_t mask = atomic_load(&cache->mask);
    _Atomic usp_entry *choices[] = {usp_first_choice(cache, mask, pc),
                                    usp_second_choice(cache, mask, pc)};
    for (size_t i = 0; i < USP_COUNT(choices); i++) {
        usp_entry entry = atomic_load_explicit(choices[i], memory_order_relaxed);
        if (!entry)
            add_one(&cache->misses[USP_MISS_VACANT]);
        if (!entry || usp_entry_is_for(entry, pc))
            return choices[i];
    }
    /* A victim returns by its own next miss, to its other choice if that is free. */
    return choices[usp_hash(add_one(&cache->misses[USP_MISS_EVICTING])) >> 31];
}

/* A drop does not wait for walkers, so one of them may come here with the rule of a module that is
 * gone. It first reserves its place, and then asks this. Either it sees that something has changed,
 * or the drop sees the reservation and cancels it. */
static bool is_current(usp_cache *cache, const usp_cache_item *item) {
    if (item->loader_state_now) {
        atomic_fetch_add(&cache->unloadable_stores, 1);
        if (!item->loader_state || item->loader_state_now() != item->loader_state)
            return false;
    }
    return atomic_load(&cache->generation) == item->generation;
}

static bool store_return(usp_cache *cache, const usp_cache_item *item, usp_entry entry) {
    grow_if_crowded(cache);
    _Atomic usp_entry *place = choose_place(cache, item->query.pc);
    /* A ticket has no shape, so no lookup takes it for an entry. */
    usp_entry ticket =
        1 + (usp_entry)atomic_fetch_add_explicit(&cache->tickets, 1, memory_order_relaxed);
    atomic_store(place, ticket);
    bool is_kept = is_current(cache, item);
    return atomic_compare_exchange_strong(place, &ticket, is_kept ? entry : 0) && is_kept;
}

static bool store_row(usp_cache *cache, const usp_cache_item *item, usp_entry entry) {
    bool evicts;
    struct usp_row *row = usp_row_reserve(cache, item, &evicts);
    add_one(&cache->misses[evicts ? USP_MISS_EVICTING : USP_MISS_VACANT]);
    return row && usp_row_publish(row, item, entry, is_current(cache, item));
}

USP_HOT usp_entry usp_cache_store(usp_cache *cache, const usp_arch *arch,
                                  const usp_cache_item *item) {
    /* Bytecode stays in its module, which may be unloaded while the shape lives on. */
    if (item->query.pc > USP_ADDRESS_MASK || usp_rule_has_expression(item->rule)) {
        add_one(&cache->misses[USP_MISS_UNFIT]);
        return 0;
    }
    usp_entry entry = usp_intern_shape(cache, arch, item->rule);
    if (!entry) {
        add_one(&cache->misses[USP_MISS_FULL]);
        return 0;
    }
    entry |= (item->query.pc & ~(uint64_t)USP_ENTRY_SIZE) |
             (item->loader_state_now ? USP_ENTRY_UNLOADABLE : 0);
    return (item->query.after_call ? store_return : store_row)(cache, item, entry) ? entry : 0;
}

static void drop_at(usp_cache *cache, _Atomic usp_entry *place, uint64_t first, uint64_t last,
                    usp_entry bits) {
    usp_entry entry = atomic_load(place);
    uint64_t pc = entry & USP_ADDRESS_MASK & ~(uint64_t)USP_ENTRY_SIZE;
    pc |= usp_mix_page(pc | (((uintptr_t)place - (uintptr_t)cache->returns) & USP_ENTRY_SIZE)) &
          USP_ENTRY_SIZE;
    if (entry &&
        (!usp_entry_shape_index(entry) || (pc >= first && pc <= last && (entry & bits) == bits)))
        atomic_store(place, 0);
}

/* Any number of threads may be doing this at once. */
static void drop(usp_cache *cache, uint64_t first, uint64_t last, usp_entry bits) {
    start_generation(cache);
    size_t mask = atomic_load(&cache->mask);
    uint64_t start = first & ~(uint64_t)7, span = last - start;
    for (uint64_t offset = 0; offset <= usp_min(span, mask); offset += sizeof(usp_entry)) {
        if (span >= mask) {
            drop_at(cache, usp_place_at(cache, offset), first, last, bits);
            continue;
        }
        drop_at(cache, usp_first_choice(cache, mask, start + offset), first, last, bits);
        drop_at(cache, usp_second_choice(cache, mask, start + offset), first, last, bits);
    }
    usp_rows_drop(cache, first, last, bits);
    start_generation(cache);
}

void usp_cache_drop(usp_cache *cache, uint64_t first, uint64_t last) {
    drop(cache, first, last, 0);
}

void usp_cache_drop_unloadable(usp_cache *cache, uint64_t loader_state) {
    uint64_t stores = atomic_load(&cache->unloadable_stores);
    if (stores != atomic_load(&cache->unloadable_dropped)) {
        drop(cache, 0, USP_ADDRESS_MASK, USP_ENTRY_UNLOADABLE);
        atomic_store(&cache->unloadable_dropped, stores);
    }
    atomic_store(&cache->loader_state, loader_state);
}
