#include "unwind/sprint.h"

/* What differs between CPUs. All but the mask are constants, so that each gets loops of its own. */
typedef struct {
    unsigned word;
    bool has_link;
    uint64_t mask;
} machine;

/* A frame. Places on the stack are offsets from its end, and so not above 0. */
typedef struct {
    ptrdiff_t sp;
    uint64_t key;
    const usp_cached_rule *rule;
    size_t count; /* Of the frames stored, up to this one. */
} position;

/* The last frame of which more than its position is known. Few steps need the fp and most frames
 * save it, so looking back for the last save costs less than keeping track. */
typedef struct {
    const usp_cached_rule *rule;
    size_t count;
    const usp_cached_rule *previous; /* The rule that led to it. */
    const uint8_t *fp_at;            /* NULL if the fp is not known. */
} checkpoint;

/* In a key, marks a pc that is not a return address and so has another rule. */
#define SAMPLED USP_BIT(63)

static USP_ALWAYS_INLINE ptrdiff_t return_offset(const usp_cached_rule *rule, machine cpu) {
    return cpu.has_link ? rule->is.return_offset : -(ptrdiff_t)cpu.word;
}

static USP_ALWAYS_INLINE uint64_t load_pc(const uint8_t *slot, machine cpu) {
    return usp_load_stack(slot, cpu.word) & cpu.mask;
}

static bool may_use_fp(const usp_bulk *walk, const usp_cached_rule *rule) {
    return rule->is.trust != USP_TRUST_FRAME_POINTER ||
           !(walk->walker.flags & USP_WALK_NO_FRAME_POINTERS);
}

/* The rule that a frame had when it was passed, or NULL if the cache has lost it or may by now have
 * that of other code. */
static USP_ALWAYS_INLINE const usp_cached_rule *find_again(const usp_bulk *walk, uint64_t key) {
    const usp_cache *cache = &walk->walker.space->cache;
    const usp_cached_rule *rule = usp_cache_find(cache, key, true);
    return atomic_load(&cache->generation) == walk->generation ? rule : NULL;
}

/* The same for a stored frame in the current window. Without it the walk has to start again. */
static const usp_cached_rule *rule_at(usp_bulk *walk, size_t index) {
    uint64_t pc = usp_load_pc(walk->pcs, usp_pc_size(walk), index);
    const usp_cached_rule *rule = find_again(walk, pc + walk->walker.window.delta);
    walk->walker.misses_dropped |= !rule;
    return rule;
}

/* Moves the checkpoint up to a frame. Those between have USP_SHAPE_SP, in the current window. */
static USP_NOINLINE void look_back(usp_bulk *walk, checkpoint *known, ptrdiff_t sp,
                                   const usp_cached_rule *rule, size_t count) {
    for (size_t back = count; back > known->count; back--) {
        const usp_cached_rule *callee =
            back - 1 == known->count ? known->rule : rule_at(walk, back - 2);
        if (!callee)
            break;
        if (back == count)
            known->previous = callee;
        if (callee->is.fp_offset) {
            known->fp_at = walk->stack_end + sp + callee->is.fp_offset;
            break;
        }
        sp -= callee->rule.cfa.offset;
    }
    known->rule = rule;
    known->count = count;
}

static USP_ALWAYS_INLINE void catch_up(usp_bulk *walk, checkpoint *known, position at) {
    if (known->count != at.count)
        look_back(walk, known, at.sp, at.rule, at.count);
}

/* From a frame of USP_SHAPE_SP, steps on while strides are as hinted, in as few instructions as
 * that can be done. With a trail it leaves a footprint at each frame, or returns an old one.
 *
 * The next slot's address depends on a hint alone. The exact entry, which is further from the
 * processor, only decides a branch that it predicts instead of waiting for. */
static USP_ALWAYS_INLINE usp_footprint *
follow_hints(const usp_bulk *walk, position *at, size_t capacity, usp_trail *trail, machine cpu) {
    const usp_cache *cache = &walk->walker.space->cache;
    const usp_key_window *window = &walk->walker.window;
    const size_t kind = at->rule->is.trust == USP_TRUST_CFI ? 0 : USP_STRIDE_DERIVED;
    usp_footprint *fresh = trail ? trail->fresh : NULL, *old = NULL;
    for (size_t words = (uint32_t)at->rule->rule.cfa.offset / cpu.word;;) {
        ptrdiff_t cfa = at->sp + (ptrdiff_t)(words * cpu.word);
        if (trail) {
            usp_footprint print = {at->key, cfa + return_offset(at->rule, cpu)};
            old = usp_trail_find(trail, print, fresh);
            if (old)
                break;
            *fresh++ = print;
        }
        if (cfa > 0 || at->count == capacity)
            break;
        /* Not by way of the CFA, so that the load does the arithmetic that it has to wait for. */
        const uint8_t *sp = walk->stack_end + at->sp;
        USP_OPAQUE(sp);
        USP_OPAQUE(words);
        uint64_t pc = load_pc(sp + words * cpu.word + return_offset(at->rule, cpu), cpu);
        words = atomic_load_explicit(usp_cache_hint_for(cache, pc), memory_order_relaxed);
        uint64_t key = pc + window->delta;
        uint64_t entry = usp_cache_entry(&cache->returns, usp_cache_granule(key, true));
        const usp_cached_rule *next = usp_cache_rule(cache->pool, usp_cache_place(entry));
        if (pc - window->start >= window->size || entry >> USP_RULE_INDEX_BITS != key ||
            next->is.stride != words + kind)
            break;
        usp_store_pc(walk->pcs, usp_pc_size(walk), at->count, pc);
        *at = (position){cfa, key, next, at->count + 1};
    }
    if (trail)
        trail->fresh = fresh;
    return old;
}

/* The walk is at the frame of `joined`. Moves on while the old frames are still there. */
static USP_ALWAYS_INLINE void follow_trail(const usp_bulk *walk, position *at, size_t capacity,
                                           usp_footprint *joined, machine cpu) {
    const uint64_t delta = walk->walker.window.delta;
    const uint8_t *const end = walk->stack_end;
    void *const pcs = walk->pcs;
    usp_footprint *last = joined;
    size_t count = at->count;
    USP_UNROLL
    for (; count != capacity; count++, last++) {
        ptrdiff_t slot = last->slot;
        if (!slot)
            break;
        uint64_t pc = load_pc(end + slot, cpu);
        if (pc + delta != last[1].key)
            break;
        usp_store_pc(pcs, usp_pc_size(walk), count, pc);
    }
    const usp_cached_rule *rule = last != joined ? find_again(walk, last->key) : NULL;
    const usp_cached_rule *callee =
        cpu.has_link && last > joined + 1 ? find_again(walk, last[-1].key) : at->rule;
    if (rule && callee)
        *at = (position){last[-1].slot - return_offset(callee, cpu), last->key, rule, count};
    usp_trail_keep(walk->trail, joined, rule && callee ? last : joined);
}

/* From a frame of USP_SHAPE_SP, goes as far as hints and the trail lead. */
static USP_ALWAYS_INLINE void stride(const usp_bulk *walk, position *at, size_t capacity,
                                     usp_trail *trail, machine cpu) {
    if (!trail) {
        follow_hints(walk, at, capacity, NULL, cpu);
        return;
    }
    /* Runs that follow each other as they did before can stay where they are. */
    usp_footprint *old = trail->kept_end;
    if (old && (old->key != at->key ||
                old->slot != at->sp + at->rule->rule.cfa.offset + return_offset(at->rule, cpu))) {
        usp_trail_move_kept(trail);
        old = NULL;
    }
    old = old ? old : follow_hints(walk, at, capacity, trail, cpu);
    if (old)
        follow_trail(walk, at, capacity, old, cpu);
}

/* Steps along the frame-pointer chain for as long as the rules say that it is one. Here too they
 * only decide branches. */
static USP_ALWAYS_INLINE void follow_chain(usp_bulk *walk, checkpoint *known, position *at,
                                           size_t capacity, machine cpu) {
    const usp_walker *walker = &walk->walker;
    const ptrdiff_t word = (ptrdiff_t)cpu.word;
    const uint16_t chained = at->rule->is.stride;
    catch_up(walk, known, *at);
    checkpoint now = *known;
    while (now.fp_at && at->count != capacity) {
        uint64_t cfa = usp_load_stack(now.fp_at, cpu.word) + 2 * cpu.word - walker->stack.end;
        uint64_t size = cfa - (uint64_t)at->sp;
        if (size > (uint64_t)-at->sp || (int64_t)size < -(int64_t)at->rule->is.lowest_offset)
            break;
        const uint8_t *record = walk->stack_end + (ptrdiff_t)cfa - 2 * word;
        uint64_t pc = load_pc(record + word, cpu);
        const usp_cached_rule *next = usp_walker_find_in_window(walker, (usp_query){pc, true});
        if (!next || next->is.stride != chained)
            break;
        usp_store_pc(walk->pcs, usp_pc_size(walk), at->count, pc);
        now = (checkpoint){next, at->count + 1, at->rule, record};
        *at = (position){(ptrdiff_t)cfa, pc + walker->window.delta, next, at->count + 1};
    }
    *known = now;
}

/* For the frames that were stored in one go since the given one. */
static USP_NOINLINE void annotate(usp_bulk *walk, const usp_cached_rule *rule, size_t from,
                                  size_t count) {
    for (size_t i = from; i < count && rule; i++) {
        usp_bulk_annotate(walk, i, rule->is.trust, USP_FRAME_AFTER_CALL);
        rule = rule_at(walk, i);
    }
}

/* The size of a frame, or 0 if its rule needs more than the sp and fp. */
static USP_ALWAYS_INLINE uint64_t frame_size(usp_bulk *walk, checkpoint *known, position at,
                                             machine cpu) {
    const usp_walker *walker = &walk->walker;
    const usp_cached_rule *rule = at.rule;
    if (rule->is.shape == USP_SHAPE_SP)
        return (uint32_t)rule->rule.cfa.offset;
    if (rule->is.shape != USP_SHAPE_FP || !may_use_fp(walk, rule))
        return 0;
    catch_up(walk, known, at);
    if (!known->fp_at)
        return 0;
    uint64_t size = usp_load_stack(known->fp_at, cpu.word) + (uint64_t)rule->rule.cfa.offset -
                    (walker->stack.end + (uint64_t)at.sp);
    return (int64_t)size < -(int64_t)rule->is.lowest_offset ? 0 : size;
}

/* Takes one step under the same conditions as the stepper's common case, or returns false. */
static USP_ALWAYS_INLINE bool step(usp_bulk *walk, checkpoint *known, position *at,
                                   usp_trail *trail, machine cpu) {
    usp_walker *walker = &walk->walker;
    const usp_cached_rule *rule = at->rule;
    uint64_t size = frame_size(walk, known, *at, cpu);
    if (size - 1 >= (uint64_t)-at->sp)
        return false;
    ptrdiff_t cfa = at->sp + (ptrdiff_t)size;
    uint64_t pc = load_pc(walk->stack_end + cfa + return_offset(rule, cpu), cpu);
    bool is_in_run = trail && rule->is.shape == USP_SHAPE_SP;
    const usp_cached_rule *next = usp_walker_find_in_window(walker, (usp_query){pc, true});
    if (USP_UNLIKELY(!next)) {
        catch_up(walk, known, *at);
        next = usp_walker_find_cached(walker, (usp_query){pc, true});
        if (is_in_run)
            usp_trail_end_run(trail);
        is_in_run = false;
    }
    if (!next || (USP_UNLIKELY(rule->is.trust != USP_TRUST_CFI) && !next->is.follows_call))
        return false;

    usp_bulk_annotate(walk, at->count, rule->is.trust, USP_FRAME_AFTER_CALL);
    usp_store_pc(walk->pcs, usp_pc_size(walk), at->count, pc);
    *at = (position){cfa, pc + walker->window.delta, next, at->count + 1};
    if (rule->is.fp_offset)
        *known = (checkpoint){next, at->count, rule, walk->stack_end + cfa + rule->is.fp_offset};
    if (next->is.shape == USP_SHAPE_SP)
        usp_cache_hint(&walker->space->cache, pc, next);
    else if (is_in_run)
        usp_trail_add_last(trail, at->key);
    return true;
}

static void settle(usp_bulk *walk, checkpoint *known, position at) {
    usp_walker *walker = &walk->walker;
    const usp_arch *arch = walker->arch;
    catch_up(walk, known, at);
    walker->has_dropped = true;
    if (walker->misses_dropped)
        return;
    walker->registers.known = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (known->fp_at) {
        walker->registers.value[arch->fp] = usp_load_stack(known->fp_at, arch->word_size);
        walker->registers.known |= USP_BIT(arch->fp);
    }
    walker->registers.value[arch->pc] = usp_load_pc(walk->pcs, usp_pc_size(walk), at.count - 1);
    walker->registers.value[arch->sp] = walker->stack.end + (uint64_t)at.sp;
    walker->trust = known->previous->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = known->previous->rule.argument_bytes;
    walker->unanchored = 0;
    walker->cached = at.rule;
}

static USP_ALWAYS_INLINE void run(usp_bulk *walk, checkpoint *known, position *at, machine cpu) {
    usp_trail *trail = walk->trail && at->count < walk->trail->capacity ? walk->trail : NULL;
    size_t capacity = trail ? usp_clamp(walk->capacity, trail->capacity) : walk->capacity;
    do {
        position start = *at;
        if (at->rule->is.shape == USP_SHAPE_SP)
            stride(walk, at, capacity, trail, cpu);
        else if (at->rule->is.stride >= USP_STRIDE_CHAINED && may_use_fp(walk, at->rule))
            follow_chain(walk, known, at, capacity, cpu);
        if (USP_UNLIKELY(walk->trusts || walk->frame_flags))
            annotate(walk, start.rule, start.count, at->count);
        if (USP_UNLIKELY(at->count == capacity)) {
            if (capacity == walk->capacity)
                break;
            usp_trail_end_run(trail);
            trail = NULL;
            capacity = walk->capacity;
        }
    } while (step(walk, known, at, trail, cpu));
    if (trail)
        usp_trail_end_run(trail);
}

bool usp_sprint(usp_bulk *walk) {
    usp_walker *walker = &walk->walker;
    const usp_arch *arch = walker->arch;
    const usp_stack *stack = &walker->stack;
    uint64_t sp = usp_walker_sp(walker);
    usp_query query = usp_walker_query(walker);
    const usp_cached_rule *rule = usp_walker_find_quickly(walker, query);
    walker->cached = rule;
    if (!rule || (walker->frame_flags & USP_FRAME_SP_ESTIMATED) || !stack->bytes ||
        !usp_stack_holds(stack, sp, 0))
        return false;
    walk->stack_end = stack->bytes + (stack->end - stack->start);
    uint64_t key = (query.pc + walker->window.delta) | (query.after_call ? 0 : SAMPLED);
    position at = {(ptrdiff_t)(sp - stack->end), key, rule, walk->count};
    checkpoint known = {rule, at.count, NULL, NULL};
    if (usp_walker_knows(walker, arch->fp))
        known.fp_at = (const uint8_t *)&walker->registers.value[arch->fp];
    if (arch->link != USP_NO_REGISTER)
        run(walk, &known, &at, (machine){8, true, walker->space->address_mask});
    else if (arch->word_size == 8)
        run(walk, &known, &at, (machine){8, false, UINT64_MAX});
    else
        run(walk, &known, &at, (machine){4, false, UINT64_MAX});
    if (at.count == walk->count)
        return false;
    walk->count = at.count;
    if (at.rule->is.shape == USP_SHAPE_OUTERMOST && !walker->misses_dropped)
        return true;
    settle(walk, &known, at);
    return false;
}
