#include "unwind/fast/fast_path.h"

#include "unwind/fast/replay.h"

/* From a frame of USP_SHAPE_SP, steps on while strides are as hinted.
 *
 * The next slot's address depends on a hint alone. The exact entry, which is further from the
 * processor, only decides a branch that it predicts instead of waiting for. */
static USP_ALWAYS_INLINE void follow_hints(usp_course *course, usp_cpu_traits cpu) {
    const usp_cache *cache = &course->space->cache;
    const usp_cache_table returns = cache->returns;
    usp_position at = course->at;
    const size_t kind = at.rule->is.trust == USP_TRUST_CFI ? 0 : USP_STRIDE_DERIVED;
    for (size_t words = (uint32_t)at.rule->rule.cfa.offset / cpu.word;;) {
        ptrdiff_t cfa = at.sp + (ptrdiff_t)(words * cpu.word);
        if (USP_UNLIKELY(cfa > 0 || at.count == course->pcs.capacity))
            break;
        /* Not by way of the CFA, so that the load does the arithmetic that it has to wait for. */
        const uint8_t *sp = course->end + at.sp;
        USP_OPAQUE(sp);
        USP_OPAQUE(words);
        uint64_t pc = usp_load_return(sp + words * cpu.word, at.rule, cpu);
        words = atomic_load_explicit(usp_cache_hint_for(cache, pc), memory_order_relaxed);
        if (USP_UNLIKELY(!usp_window_holds(&course->window, pc)))
            break;
        uint64_t key = pc + course->window.delta;
        uint64_t entry = usp_cache_entry(&returns, usp_cache_granule(key, true));
        if (USP_UNLIKELY(!usp_entry_has_key(entry, key)))
            break;
        const usp_cached_rule *next = usp_cache_rule(cache->pool, usp_cache_place(entry));
        if (USP_UNLIKELY(next->is.stride != words + kind))
            break;
        usp_arrive(course, &at, cfa, pc, next);
    }
    course->at = at;
}

/* Steps along the frame-pointer chain for as long as the rules say that it is one. Here too they
 * only decide branches. */
static USP_ALWAYS_INLINE void follow_chain(usp_course *course, usp_cpu_traits cpu) {
    const ptrdiff_t word = (ptrdiff_t)cpu.word;
    usp_position at = course->at;
    const uint16_t chained = at.rule->is.stride;
    while (at.fp_at && at.count != course->pcs.capacity) {
        ptrdiff_t cfa = usp_cfa_from_fp(course, &at, 2 * word, -at.rule->is.lowest_offset, cpu);
        if (USP_UNLIKELY(cfa == at.sp))
            break;
        uint64_t pc = usp_load_stack(course->end + cfa - word, cpu.word) & cpu.mask;
        const usp_cached_rule *next =
            usp_window_find(&course->window, &course->space->cache, (usp_query){pc, true});
        if (!next || next->is.stride != chained)
            break;
        usp_store_pc(&course->pcs, at.count, pc);
        at = (usp_position){cfa, cfa - 2 * word, next, at.rule, at.count + 1};
    }
    course->at = at;
}

/* Takes one step under the same conditions as the stepper's common case, or returns false. */
static USP_ALWAYS_INLINE bool step(usp_course *course, usp_bulk *walk, usp_cpu_traits cpu) {
    usp_position *at = &course->at;
    const usp_cached_rule *rule = at->rule;
    ptrdiff_t cfa = usp_next_cfa(course, at, cpu);
    if (cfa == at->sp || at->count == course->pcs.capacity)
        return false;
    uint64_t pc = usp_load_return(course->end + cfa, rule, cpu);
    const usp_cached_rule *next = usp_walker_find_quickly(&walk->walker, (usp_query){pc, true});
    if (!next || (USP_UNLIKELY(rule->is.trust != USP_TRUST_CFI) && !next->is.follows_call))
        return false;
    course->window = walk->walker.window;
    usp_bulk_annotate(walk, at->count, rule->is.trust, USP_FRAME_AFTER_CALL);
    usp_arrive(course, at, cfa, pc, next);
    if (next->is.shape == USP_SHAPE_SP)
        usp_cache_hint(&course->space->cache, pc, next);
    return true;
}

/* Goes as far as one of the loops can. Each keeps to one window. */
static USP_ALWAYS_INLINE void stride(usp_course *course, usp_trail *trail, usp_query query,
                                     usp_cpu_traits cpu) {
    const usp_cached_rule *rule = course->at.rule;
    if (trail && query.after_call && usp_retrace(course, trail, query.pc, cpu))
        return;
    /* The other loops would run past the next frame that is on the trail. */
    if (trail && !usp_trail_is_full(trail))
        return;
    if (rule->is.shape == USP_SHAPE_SP)
        follow_hints(course, cpu);
    else if (rule->is.stride >= USP_STRIDE_CHAINED && usp_course_allows(course, rule->is.trust))
        follow_chain(course, cpu);
}

static USP_ALWAYS_INLINE void run(usp_course *course, usp_bulk *walk, usp_trail *trail,
                                  usp_cpu_traits cpu) {
    for (usp_query query = usp_walker_query(&walk->walker);;) {
        usp_trust trust = course->at.rule->is.trust;
        size_t first = course->at.count;
        stride(course, trail, query, cpu);
        if (USP_UNLIKELY(walk->trusts || walk->frame_flags))
            for (size_t i = first; i < course->at.count; i++)
                usp_bulk_annotate(walk, i, trust, USP_FRAME_AFTER_CALL);
        if (!step(course, walk, cpu))
            return;
        query = (usp_query){usp_course_pc(course), true};
    }
}

bool usp_sprint(usp_bulk *walk) {
    usp_walker *walker = &walk->walker;
    const usp_space *space = walker->space;
    uint64_t generation = atomic_load(&space->cache.generation);
    walker->cached = usp_walker_find_quickly(walker, usp_walker_query(walker));
    const uint64_t *fp = &walker->registers.value[space->arch->fp];
    usp_course course = {.space = space,
                         .window = walker->window,
                         .pcs = walk->pcs,
                         .may_guess_by_fp = !(walker->flags & USP_WALK_NO_FRAME_POINTERS),
                         .keeps_to_one_trust = walk->trusts,
                         .at = {.rule = walker->cached, .count = walk->count}};
    if (!walker->cached || (walker->frame_flags & USP_FRAME_SP_ESTIMATED) ||
        usp_walker_may_wrap(walker) ||
        !usp_course_enter(&course, &walker->stack, usp_walker_sp(walker),
                          usp_walker_knows(walker, space->arch->fp) ? fp : NULL))
        return false;

    usp_trail *trail = walk->trail && usp_trail_begin(walk->trail, generation) ? walk->trail : NULL;
    if (space->arch->link != USP_NO_REGISTER)
        run(&course, walk, trail, (usp_cpu_traits){8, true, space->address_mask});
    else if (space->arch->word_size == 8)
        run(&course, walk, trail, (usp_cpu_traits){8, false, UINT64_MAX});
    else
        run(&course, walk, trail, (usp_cpu_traits){4, false, UINT64_MAX});
    if (trail)
        usp_trail_end(trail, generation, course.at.count - walk->count);
    if (!course.at.callee)
        return false;
    walk->count = course.at.count;
    if (course.at.rule->is.shape == USP_SHAPE_OUTERMOST)
        return true;
    usp_course_settle(&course, walker);
    return false;
}
