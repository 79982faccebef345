#include "space/shapes.h"

static usp_shape_kind kind_of(const usp_arch *arch, const usp_rule *rule, usp_shape_summary *out) {
    unsigned harmless = USP_RULE_DERIVED | USP_RULE_SIGNED_RETURN;
    harmless |= usp_has_link(arch) ? 0 : USP_RULE_FRAME_POINTER;
    if (rule->flags & USP_RULE_OUTERMOST)
        return USP_SHAPE_OUTERMOST;
    if ((rule->flags & ~harmless) || rule->cfa.kind != USP_LOCATION_IS ||
        usp_rule_delivers_exception(arch, rule))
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
    if (usp_has_link(arch) ? !out->return_offset : out->return_offset != -arch->word_size)
        return USP_SHAPE_GENERAL;
    if (rule->cfa.base == arch->fp)
        return USP_SHAPE_FP;
    int64_t size = rule->cfa.offset;
    return rule->cfa.base == arch->sp && size + out->lowest_offset >= 0 &&
                   size % arch->word_size == 0
               ? USP_SHAPE_SP
               : USP_SHAPE_GENERAL;
}

/* A shape up to its saved registers, which are the rule's own. */
typedef struct {
    usp_shape_summary is;
    uint8_t rule[offsetof(usp_rule, saved)];
} shape_head;

/* Returns the part of the frame's size that goes into the entry. */
static uint32_t describe(const usp_arch *arch, const usp_rule *rule, shape_head *head) {
    usp_shape_summary is = {.trust = usp_rule_trust(rule)};
    usp_location cfa = rule->cfa;
    int32_t word = arch->word_size;
    is.kind = (uint8_t)kind_of(arch, rule, &is);
    int32_t size = is.kind == USP_SHAPE_SP ? cfa.offset & USP_ENTRY_SIZE : 0;
    cfa.offset -= size;
    if (is.kind == USP_SHAPE_SP && !cfa.offset && !rule->argument_bytes)
        is.run = USP_RUN_SIZED + is.trust;
    if (is.kind == USP_SHAPE_FP && cfa.offset == 2 * word && is.fp_offset == -2 * word &&
        is.return_offset == -word)
        is.run = USP_RUN_CHAINED + is.trust;
    head->is = is;
    memcpy(head->rule, rule, sizeof head->rule);
    memcpy(head->rule + offsetof(usp_rule, cfa), &cfa, sizeof cfa);
    return (uint32_t)size;
}

static uint16_t add_to_pool(usp_cache *cache, const shape_head *head, usp_span saved) {
    unsigned units = (unsigned)(sizeof *head + saved.size + USP_SHAPE_UNIT - 1) / USP_SHAPE_UNIT;
    unsigned index = atomic_load(&cache->shape_units_used);
    do {
        if (index + units > cache->shape_units)
            return 0;
    } while (!atomic_compare_exchange_weak(&cache->shape_units_used, &index, index + units));
    uint8_t *stored = cache->shapes + (size_t)index * USP_SHAPE_UNIT;
    memcpy(stored, head, sizeof *head);
    memcpy(stored + sizeof *head, saved.data, saved.size);
    atomic_fetch_add_explicit(&cache->shape_count, 1, memory_order_relaxed);
    return (uint16_t)index;
}

static uint64_t hash_words(uint64_t hash, const uint8_t *bytes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof hash)
        hash = usp_hash_step(hash, usp_load64(bytes + at));
    return hash;
}

USP_HOT usp_entry usp_intern_shape(usp_cache *cache, const usp_arch *arch, const usp_rule *rule) {
    enum { MOST_PROBES = 32, FIRST_PAGE = 2048, PROBES_THERE = 2 };
    shape_head head;
    uint32_t size = describe(arch, rule, &head);
    usp_span saved = {(const uint8_t *)rule->saved, rule->count * sizeof *rule->saved};
    uint32_t hash =
        (uint32_t)(hash_words(hash_words(0, head.rule, sizeof head.rule), saved.data, saved.size) >>
                   32);
    for (uint32_t probe = 0; probe < MOST_PROBES; probe++) {
        /* Most programs have so few shapes that they need not touch the rest of the set. */
        uint32_t mask =
            probe < PROBES_THERE ? cache->interned_mask & (FIRST_PAGE - 1) : cache->interned_mask;
        _Atomic uint16_t *slot = &cache->interned[(hash + probe) & mask];
        uint16_t index = atomic_load_explicit(slot, memory_order_acquire);
        const uint8_t *stored = cache->shapes + (size_t)index * USP_SHAPE_UNIT;
        if (index && (memcmp(stored, &head, sizeof head) != 0 ||
                      memcmp(stored + sizeof head, saved.data, saved.size) != 0))
            continue;
        if (!index) { /* If two walkers race here, the pool just holds the shape twice. */
            index = add_to_pool(cache, &head, saved);
            atomic_store_explicit(slot, index, memory_order_release);
        }
        return index ? (uint64_t)index << USP_ADDRESS_BITS | size : 0;
    }
    return 0;
}

void usp_entry_rule(const usp_cache *cache, usp_entry entry, usp_rule *rule) {
    const usp_rule *shared = &usp_entry_shape(cache, entry)->rule;
    memcpy(rule, shared, usp_rule_size(shared));
    rule->cfa.offset += (int32_t)usp_entry_size(entry);
    rule->expressions = (usp_span){0};
}
