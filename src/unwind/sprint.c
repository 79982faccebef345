#include "unwind/sprint.h"

/* A sprint's whole state. It tracks where the fp is rather than its value, which few steps need. */
typedef struct {
    const uint8_t *sp;    /* In our copy or view of the stack. */
    const uint8_t *fp_at; /* NULL if the fp is not known. */
    uint64_t pc;
    const usp_cached_rule *rule;
    const usp_cached_rule *previous; /* The rule that led here; NULL before the first step. */
    size_t count;
} position;

static const usp_cached_rule *rule_of(const usp_bulk *walk, const usp_footprint *print) {
    return usp_cache_rule(walk->walker.space->cache.pool, print->rule);
}

/* Verifies the footprints from `print` on, and returns the first that does not hold. */
static USP_ALWAYS_INLINE const usp_footprint *verify(const usp_bulk *walk,
                                                     const usp_footprint *print, size_t count,
                                                     const uint8_t *stack_end, unsigned word,
                                                     uint64_t mask) {
    const uint64_t delta = walk->walker.window.delta;
    const bool is_narrow = walk->is_narrow;
    void *pcs = walk->pcs;
    const size_t capacity = walk->capacity;
    USP_UNROLL
    for (; count != capacity; print++) {
        uint64_t key = print->key;
        if (key & USP_TRAIL_BREAK)
            break;
        uint64_t pc = usp_load_stack(stack_end + print->slot, word) & mask;
        if (pc + delta != key)
            break;
        usp_store_pc(pcs, is_narrow, count++, pc);
    }
    return print;
}

/* The walk is at the frame of `joined`. Moves on while the old frames are still there. */
static USP_ALWAYS_INLINE void follow_trail(usp_bulk *walk, position *at,
                                           const usp_footprint *joined, const uint8_t *stack_end,
                                           unsigned word, uint64_t mask) {
    usp_trail *trail = walk->trail;
    const usp_footprint *last = verify(walk, joined + 1, at->count, stack_end, word, mask) - 1;
    size_t steps = (size_t)(last - joined);
    trail->run_end = (uint32_t)(last + 1 - trail->prints);
    trail->reused += (uint32_t)steps + 1;
    if (!steps)
        return;
    for (size_t i = 0; (walk->trusts || walk->frame_flags) && i < steps; i++)
        usp_bulk_annotate(walk, at->count + i, rule_of(walk, joined + i)->is.trust,
                          USP_FRAME_AFTER_CALL);

    at->count += steps;
    at->pc = last->key - walk->walker.window.delta;
    at->rule = rule_of(walk, last);
    at->previous = rule_of(walk, last - 1);
    at->sp = stack_end + last->slot - at->previous->is.return_offset;
    if (joined->to_fp_saver >= steps)
        return;
    const usp_footprint *saver = last - 1;
    while (saver->to_fp_saver)
        saver--;
    const usp_rule_summary *rule = &rule_of(walk, saver)->is;
    at->fp_at = stack_end + saver[1].slot - rule->return_offset + rule->fp_offset;
}

/* Notes the frame that the walk has just reached, or joins the old walk there. */
static USP_ALWAYS_INLINE void visit(usp_bulk *walk, position *at, usp_footprint print,
                                    const uint8_t *stack_end, unsigned word, uint64_t mask) {
    usp_trail *trail = walk->trail;
    uint32_t old = *usp_trail_index(trail, print.slot);
    usp_footprint *match = &trail->prints[old];
    if ((match->key ^ print.key) << 1 || match->slot != print.slot || old < trail->first ||
        old < trail->run_end) {
        usp_trail_add(trail, print);
        return;
    }
    /* Runs that follow each other as they did before can stay where they are. */
    if (!trail->run_end || old != trail->run_end) {
        if (trail->run_end)
            usp_trail_keep_run(trail);
        trail->run_start = old;
    }
    match->key = print.key;
    follow_trail(walk, at, match, stack_end, word, mask);
}

/* Steps through frames whose sizes are as hinted, in as few instructions as that can be done. The
 * next slot's address depends on the hint alone. The exact entry only decides a branch, which the
 * processor predicts instead of waiting for. */
static USP_ALWAYS_INLINE void follow_hints(const usp_bulk *walk, position *at,
                                           const uint8_t *stack_end, unsigned word, bool has_link,
                                           uint64_t mask) {
    /* A copy, which the stores below cannot be suspected of changing. */
    const usp_cache *shared = &walk->walker.space->cache;
    const struct {
        usp_cache_table table;
        const uint8_t *pool;
        _Atomic uint8_t *hints;
        uint64_t hint_mask;
        usp_key_window window;
    } cache = {shared->returns, shared->pool, shared->hints, shared->hint_mask,
               walk->walker.window};
    const uint64_t kind = at->rule->is.stride & USP_STRIDE_DERIVED;
    const size_t capacity = walk->capacity;
    void *pcs = walk->pcs;
    position now = *at;
    for (uint64_t words = now.rule->is.stride - kind; now.count < capacity;) {
        uintptr_t cfa = (uintptr_t)now.sp + (uintptr_t)words * word;
        if (cfa > (uintptr_t)stack_end || (sizeof cfa == 4 && cfa < (uintptr_t)now.sp))
            break;
        const uint8_t *slot =
            (const uint8_t *)cfa + (has_link ? now.rule->is.return_offset : -(int32_t)word);
        uint64_t pc = usp_load_stack(slot, word) & mask, key = pc + cache.window.delta;
        words =
            atomic_load_explicit(&cache.hints[(pc >> 4) & cache.hint_mask], memory_order_relaxed);
        uint64_t entry = atomic_load_explicit(
            &cache.table.entries[usp_cache_granule(key, true) & cache.table.mask],
            memory_order_acquire);
        const usp_cached_rule *next = usp_cache_rule(cache.pool, entry);
        if (entry >> USP_RULE_INDEX_BITS != key || pc - cache.window.start >= cache.window.size ||
            next->is.stride != words + kind)
            break;
        USP_OPAQUE(words);
        usp_store_pc(pcs, walk->is_narrow, now.count++, pc);
        intptr_t fp_offset = now.rule->is.fp_offset;
        uintptr_t saved_fp = cfa + (uintptr_t)fp_offset;
        USP_OPAQUE(saved_fp); /* Keeps the choice below free of a branch that would mispredict. */
        now = (position){(const uint8_t *)cfa,
                         fp_offset ? (const uint8_t *)saved_fp : now.fp_at,
                         pc,
                         next,
                         now.rule,
                         now.count};
    }
    *at = now;
}

static USP_NOINLINE void follow_hints_for_cpu(const usp_bulk *walk, position *at,
                                              const uint8_t *stack_end) {
    const usp_walker *walker = &walk->walker;
    if (walker->arch->link != USP_NO_REGISTER)
        follow_hints(walk, at, stack_end, 8, true, walker->space->address_mask);
    else if (walker->arch->word_size == 8)
        follow_hints(walk, at, stack_end, 8, false, UINT64_MAX);
    else
        follow_hints(walk, at, stack_end, 4, false, UINT64_MAX);
}

static void leave_hint(const usp_cache *cache, uint64_t pc, const usp_cached_rule *rule) {
    _Atomic uint8_t *hint = &cache->hints[(pc >> 4) & cache->hint_mask];
    if (rule->is.stride < USP_NO_STRIDE &&
        atomic_load_explicit(hint, memory_order_relaxed) != (uint8_t)rule->is.stride)
        atomic_store_explicit(hint, (uint8_t)rule->is.stride, memory_order_relaxed);
}

static void settle(usp_bulk *walk, const position *at, unsigned word) {
    usp_walker *walker = &walk->walker;
    const usp_arch *arch = walker->arch;
    walker->known = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (at->fp_at) {
        walker->value[arch->fp] = usp_load_stack(at->fp_at, word);
        walker->known |= USP_BIT(arch->fp);
    }
    walker->value[arch->pc] = at->pc;
    walker->value[arch->sp] = walker->stack.start + (uint64_t)(at->sp - walker->stack.bytes);
    walker->trust = at->previous->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = at->previous->rule.argument_bytes;
    walker->unanchored = 0;
    walker->has_dropped = true;
    walker->cached = at->rule;
    walk->count = at->count;
}

/* The size of the frame at `at`, or 0 if its rule needs more than the sp and fp. */
static USP_ALWAYS_INLINE uint64_t frame_size(const usp_walker *walker, const position *at,
                                             uint64_t sp, unsigned word) {
    const usp_cached_rule *rule = at->rule;
    if (USP_LIKELY(rule->is.shape == USP_SHAPE_SP))
        return (uint32_t)rule->rule.cfa.offset;
    if (rule->is.shape != USP_SHAPE_FP || !at->fp_at ||
        (rule->is.trust == USP_TRUST_FRAME_POINTER && (walker->flags & USP_WALK_NO_FRAME_POINTERS)))
        return 0;
    /* A branch on the usual offset, so that the next load need not wait for the rule. */
    uint64_t offset = 2 * (uint64_t)word;
    USP_OPAQUE(offset);
    if (USP_UNLIKELY(rule->rule.cfa.offset != 2 * (int32_t)word)) {
        offset = (uint64_t)rule->rule.cfa.offset;
        USP_OPAQUE(offset);
    }
    uint64_t size = usp_load_stack(at->fp_at, word) + offset - sp;
    return (int64_t)size < -(int64_t)rule->is.lowest_offset ? 0 : size;
}

/* Takes all the steps that need no more than the sp and fp, under the same conditions as the
 * stepper's common case, and leaves the walker at the first frame that needs more. The last two
 * parameters are constants, so that each CPU gets a loop of its own. */
static USP_ALWAYS_INLINE void sprint(usp_bulk *walk, unsigned word, bool has_link) {
    usp_walker *walker = &walk->walker;
    const usp_cache *cache = &walker->space->cache;
    const usp_stack *stack = &walker->stack;
    const uint8_t *const stack_end = stack->bytes + (stack->end - stack->start);
    const uint64_t mask = has_link ? walker->space->address_mask : UINT64_MAX;
    const bool annotates = walk->trusts || walk->frame_flags;
    const bool has_trail = walk->trail && stack->end - usp_walker_sp(walker) < INT32_MAX;
    unsigned fp = walker->arch->fp;
    position at = {
        .sp = stack->bytes + (usp_walker_sp(walker) - stack->start),
        .fp_at = usp_walker_knows(walker, fp) ? (const uint8_t *)&walker->value[fp] : NULL,
        .pc = usp_walker_pc(walker),
        .rule = walker->cached,
        .count = walk->count,
    };
    while (at.count < walk->capacity) {
        const usp_cached_rule *rule = at.rule;
        uint64_t room = (uint64_t)(stack_end - at.sp),
                 size = frame_size(walker, &at, stack->end - room, word);
        if (size - 1 >= room)
            break;
        const uint8_t *cfa = at.sp + size;
        const uint8_t *slot = has_link ? cfa + rule->is.return_offset : cfa - word;
        uint64_t pc = usp_load_stack(slot, word) & mask, delta = walker->window.delta;
        const usp_cached_rule *next = usp_walker_find_return(walker, pc);
        if (!next || (USP_UNLIKELY(rule->is.trust != USP_TRUST_CFI) && !next->is.follows_call))
            break;

        bool starts_run =
            rule->is.shape != USP_SHAPE_SP || !at.previous || walker->window.delta != delta;
        if (USP_UNLIKELY(annotates))
            usp_bulk_annotate(walk, at.count, rule->is.trust, USP_FRAME_AFTER_CALL);
        usp_store_pc(walk->pcs, walk->is_narrow, at.count, pc);
        const uint8_t *saved_fp = cfa + rule->is.fp_offset;
        USP_OPAQUE(saved_fp);
        at =
            (position){cfa, rule->is.fp_offset ? saved_fp : at.fp_at, pc, next, rule, at.count + 1};
        if (has_trail) {
            usp_footprint print = {
                (pc + walker->window.delta) | (starts_run ? USP_TRAIL_BREAK : 0),
                (int32_t)(slot - stack_end),
                (uint16_t)(((const uint8_t *)next - cache->pool) / USP_POOL_UNIT),
                !next->is.fp_offset};
            visit(walk, &at, print, stack_end, word, mask);
        } else if (next->is.stride < USP_NO_STRIDE) {
            position hinted = at; /* A copy, so that `at` can stay in registers. */
            leave_hint(cache, pc, next);
            follow_hints_for_cpu(walk, &hinted, stack_end);
            while (annotates && at.count < hinted.count)
                usp_bulk_annotate(walk, at.count++, next->is.trust, USP_FRAME_AFTER_CALL);
            at = hinted;
        }
    }
    if (at.previous)
        settle(walk, &at, word);
}

static bool can_sprint(usp_walker *walker) {
    if (!walker->cached)
        walker->cached = usp_walker_find_cached(walker, usp_walker_query(walker));
    return walker->cached && walker->cached->is.shape <= USP_SHAPE_FP && walker->stack.bytes &&
           !(walker->frame_flags & USP_FRAME_SP_ESTIMATED) &&
           usp_stack_holds(&walker->stack, usp_walker_sp(walker), 0);
}

void usp_sprint(usp_bulk *walk) {
    const usp_arch *arch = walk->walker.arch;
    if (!can_sprint(&walk->walker))
        return;
    if (arch->link != USP_NO_REGISTER)
        sprint(walk, 8, true);
    else if (arch->word_size == 8)
        sprint(walk, 8, false);
    else
        sprint(walk, 4, false);
}
