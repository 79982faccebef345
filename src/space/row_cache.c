/* A row is kept in the bucket of the pc that it was looked up for. Short rows, as in a prologue,
 * share a bucket with few others; a long one serves a wide stretch of code. A lookup reads one
 * bucket of each kind, and neither load waits for the other. */
#include "space/row_cache.h"

enum { SHORT_BITS = 5, LONG_BITS = 10, SHORT_ROW = 16, LONGEST_HALF = 0x7fff };

/* Ranges of no length. Only its writer frees a row that is reserved or cancelled. */
enum { RESERVED = 1, CANCELLED = 2 };

/* The entry repeats the row's first address, so that halves of two rows never pass for one. */
#define TAG (USP_ADDRESS_MASK & ~(uint64_t)USP_ENTRY_SIZE)

static uint64_t tag_of(uint64_t range) {
    return range << 12 & TAG;
}

static usp_row_bucket *bucket_of(const usp_cache *cache, uint64_t pc, unsigned bits) {
    return &cache->rows[usp_hash((pc >> bits) * 2 + (bits == LONG_BITS)) & cache->row_mask];
}

static USP_ALWAYS_INLINE usp_entry find_in(usp_row_bucket *bucket, uint64_t pc) {
    for (struct usp_row *row = bucket->ways; row < bucket->ways + USP_COUNT(bucket->ways); row++) {
        uint64_t range = atomic_load_explicit(&row->range, memory_order_acquire);
        if (pc - (range & USP_ADDRESS_MASK) >= range >> USP_ADDRESS_BITS)
            continue;
        usp_entry entry = atomic_load_explicit(&row->entry, memory_order_acquire);
        return (entry & TAG) == tag_of(range) && atomic_load(&row->range) == range ? entry : 0;
    }
    return 0;
}

USP_HOT void usp_cache_prefetch_row(const usp_cache *cache, uint64_t pc) {
    USP_PREFETCH(bucket_of(cache, pc, LONG_BITS));
    USP_PREFETCH(bucket_of(cache, pc, SHORT_BITS));
}

USP_HOT usp_entry usp_cache_find_row(const usp_cache *cache, uint64_t pc) {
    usp_entry entry = find_in(bucket_of(cache, pc, LONG_BITS), pc);
    return entry ? entry : find_in(bucket_of(cache, pc, SHORT_BITS), pc);
}

USP_HOT struct usp_row *usp_row_reserve(usp_cache *cache, const usp_cache_item *item,
                                        bool *evicts) {
    uint64_t pc = item->query.pc;
    usp_row_bucket *bucket =
        bucket_of(cache, pc, item->row.end - item->row.start < SHORT_ROW ? SHORT_BITS : LONG_BITS);
    size_t way = 0;
    while (way < USP_COUNT(bucket->ways) &&
           atomic_load_explicit(&bucket->ways[way].range, memory_order_relaxed))
        way++;
    /* What a crowded stretch has no room for is kept for the bytes around the pc. */
    if (way == USP_COUNT(bucket->ways)) {
        bucket = bucket_of(cache, pc, SHORT_BITS);
        for (way = 0; way < USP_COUNT(bucket->ways) &&
                      atomic_load_explicit(&bucket->ways[way].range, memory_order_relaxed);)
            way++;
    }
    *evicts = way == USP_COUNT(bucket->ways);
    if (*evicts)
        way = usp_hash(atomic_fetch_add_explicit(&cache->tickets, 1, memory_order_relaxed)) %
              USP_COUNT(bucket->ways);
    struct usp_row *row = &bucket->ways[way];
    uint64_t held = atomic_load(&row->range);
    if (!atomic_load(&cache->has_rows))
        atomic_store(&cache->has_rows, true);
    return held != RESERVED && held != CANCELLED &&
                   atomic_compare_exchange_strong(&row->range, &held, RESERVED)
               ? row
               : NULL;
}

USP_HOT bool usp_row_publish(struct usp_row *row, const usp_cache_item *item, usp_entry entry,
                             bool is_current) {
    uint64_t pc = item->query.pc;
    uint64_t start = pc - usp_min(pc - item->row.start, LONGEST_HALF);
    uint64_t range =
        (usp_min(item->row.end, pc + LONGEST_HALF) - start) << USP_ADDRESS_BITS | start;
    atomic_store_explicit(&row->entry, (entry & ~TAG) | tag_of(range), memory_order_release);
    if (is_current && atomic_compare_exchange_strong(&row->range, &(uint64_t){RESERVED}, range))
        return true;
    atomic_store(&row->range, 0);
    return false;
}

static void drop_in(usp_row_bucket *bucket, uint64_t first, uint64_t last, usp_entry bits) {
    for (struct usp_row *row = bucket->ways; row < bucket->ways + USP_COUNT(bucket->ways); row++) {
        uint64_t range = atomic_load(&row->range);
        if (range == RESERVED && atomic_compare_exchange_strong(&row->range, &range, CANCELLED))
            continue;
        uint64_t start = range & USP_ADDRESS_MASK, length = range >> USP_ADDRESS_BITS;
        if (length && start <= last && start + length > first &&
            (atomic_load(&row->entry) & bits) == bits)
            atomic_compare_exchange_strong(&row->range, &range, 0);
    }
}

void usp_rows_drop(usp_cache *cache, uint64_t first, uint64_t last, usp_entry bits) {
    if (!atomic_load(&cache->has_rows))
        return;
    if ((last - first) >> SHORT_BITS >= cache->row_mask) {
        for (size_t i = 0; i <= cache->row_mask; i++)
            drop_in(&cache->rows[i], first, last, bits);
        return;
    }
    for (unsigned size = SHORT_BITS; size <= LONG_BITS; size += LONG_BITS - SHORT_BITS)
        for (uint64_t part = first >> size; part <= last >> size; part++)
            drop_in(bucket_of(cache, part << size, size), first, last, bits);
}
