/* Walking along a trail, and laying it where there is none. Async-signal-safe. */
#ifndef USP_UNWIND_FAST_REPLAY_H
#define USP_UNWIND_FAST_REPLAY_H

#include "unwind/fast/frame_cache.h"
#include "unwind/fast/state.h"

/* The footprint of the frame with this return address at `sp`, or NULL if it can have none. */
static USP_ALWAYS_INLINE usp_footprint *usp_retrace_find(const usp_course *course, usp_trail *trail,
                                                         uint64_t pc, ptrdiff_t sp) {
    if (!usp_window_holds(&course->window, pc))
        return NULL;
    uint64_t key = pc + course->window.delta;
    uint16_t *place = usp_trail_index(trail, key, course->end_address + (uint64_t)sp);
    if (USP_LIKELY(usp_footprint_has(usp_footprint_at(trail, *place), key)))
        return usp_footprint_at(trail, *place);
    return usp_trail_add(trail, &course->space->cache, key,
                         course->window.start + course->window.delta, place);
}

/* Where the fp is once the steps up to `print` have taken the sp from `start` to `sp`. */
static USP_ALWAYS_INLINE ptrdiff_t usp_retrace_fp(const usp_footprint *print, ptrdiff_t start,
                                                  ptrdiff_t sp, ptrdiff_t fp_at) {
    ptrdiff_t saved = sp - print->reach;
    USP_OPAQUE(saved);
    return (size_t)(saved - start) < (size_t)(sp - start) ? saved : fp_at;
}

/* Steps on through frames with sizes while each caller is the next footprint or the linked one, in
 * as few instructions as that can be done. Returns the footprint that it ends at. */
static USP_ALWAYS_INLINE usp_footprint *usp_retrace_sizes(const usp_course *course,
                                                          usp_position *at, usp_trail *trail,
                                                          usp_footprint *print,
                                                          usp_cpu_traits cpu) {
    const usp_cache *cache = &course->space->cache;
    const uint8_t *const end = course->end;
    const uint64_t delta = course->window.delta;
    const usp_pcs pcs = course->pcs;
    size_t count = at->count;
    ptrdiff_t sp = at->sp, start = sp, fp_at = at->fp_at;
    if (USP_UNLIKELY(!sp)) /* Nothing would carry. */
        return print;
    while (USP_LIKELY(count != pcs.capacity)) {
        size_t cfa = (size_t)sp + (size_t)print->size;
        /* A carry means a negative size, or a frame that reaches the stack's end. */
        if (USP_UNLIKELY(cfa < (size_t)sp))
            break;
        uint64_t pc = usp_load_return(end + (ptrdiff_t)cfa, usp_footprint_rule(print, cache), cpu);
        if (USP_LIKELY(usp_footprint_has(print + 1, pc + delta))) {
            print++;
        } else {
            usp_footprint *linked = usp_footprint_at(trail, print->link);
            if (USP_UNLIKELY(!usp_footprint_has(linked, pc + delta)))
                break;
            fp_at = usp_retrace_fp(print, start, (ptrdiff_t)cfa, fp_at);
            start = (ptrdiff_t)cfa;
            print = linked;
        }
        usp_store_pc(&pcs, count++, pc);
        sp = (ptrdiff_t)cfa;
    }
    USP_OPAQUE(print); /* Or the loop would keep copies of all that is read after it. */
    at->sp = sp;
    at->fp_at = usp_retrace_fp(print - 1, start, sp, fp_at);
    at->count = count;
    return print;
}

/* The same through frames that are plain links of the frame-pointer chain. */
static USP_ALWAYS_INLINE usp_footprint *usp_retrace_chain(const usp_course *course,
                                                          usp_position *at, usp_trail *trail,
                                                          usp_footprint *print,
                                                          usp_cpu_traits cpu) {
    const ptrdiff_t word = (ptrdiff_t)cpu.word;
    if (!at->fp_at || !usp_course_allows(course, print->trust))
        return print;
    while (print->size == USP_CHAINED_SIZE && at->count != course->pcs.capacity) {
        ptrdiff_t cfa = usp_cfa_from_fp(course, at, 2 * word, print->reach, cpu);
        if (USP_UNLIKELY(cfa == at->sp))
            break;
        uint64_t pc = usp_load_stack(course->end + cfa - word, cpu.word) & cpu.mask;
        usp_footprint *caller = print + 1;
        if (USP_UNLIKELY(!usp_footprint_has(caller, pc + course->window.delta))) {
            caller = usp_footprint_at(trail, print->link);
            if (USP_UNLIKELY(!usp_footprint_has(caller, pc + course->window.delta)))
                break;
        }
        usp_store_pc(&course->pcs, at->count++, pc);
        at->sp = cfa;
        at->fp_at = cfa - 2 * word;
        print = caller;
    }
    return print;
}

/* The caller of `print` at `cfa`, which becomes its link if it is alike. NULL if it has no
 * footprint, or the course cannot go on there. */
static USP_ALWAYS_INLINE usp_footprint *usp_retrace_link(const usp_course *course, usp_trail *trail,
                                                         usp_footprint *print, uint64_t pc,
                                                         ptrdiff_t cfa) {
    uint64_t key = pc + course->window.delta;
    usp_footprint *caller = usp_footprint_at(trail, print->link);
    if (usp_footprint_has(caller, key))
        return caller;
    usp_cache_prefetch(&course->space->cache, key);
    trail->misses++;
    caller = usp_retrace_find(course, trail, pc, cfa);
    if (!caller)
        return NULL;
    if (USP_LIKELY(caller->trust == print->trust)) {
        print->link = usp_footprint_place(trail, caller);
        return caller;
    }
    if (course->keeps_to_one_trust)
        return NULL;
    if (print->trust == USP_TRUST_CFI)
        return caller;
    /* The address may have been checked since it left its footprint. */
    const usp_cached_rule *latest = usp_cache_find(&course->space->cache, key, true);
    return latest && latest->is.follows_call ? caller : NULL;
}

/* Takes one step of any other kind. Returns the caller's footprint, or NULL. */
static USP_ALWAYS_INLINE usp_footprint *usp_retrace_step(const usp_course *course, usp_position *at,
                                                         usp_trail *trail, usp_footprint *print,
                                                         usp_cpu_traits cpu) {
    const usp_cached_rule *rule = at->rule = usp_footprint_rule(print, &course->space->cache);
    /* Where the footprint will do, this spares a wait for the rule. */
    const bool has_size = print->size > 0;
    ptrdiff_t cfa = has_size ? at->sp + print->size : usp_next_cfa(course, at, cpu);
    if (cfa == at->sp || cfa > 0 || at->count == course->pcs.capacity)
        return NULL;
    uint64_t pc = usp_load_return(course->end + cfa, rule, cpu);
    usp_footprint *caller = usp_retrace_link(course, trail, print, pc, cfa);
    if (caller)
        usp_arrive(course, at, cfa, pc, NULL);
    return caller;
}

/* From a frame with this return address, steps on while callers are cached, and in the course's
 * window. The trail must have begun. Returns the footprint that it ends at, or NULL
 * if the first frame can have none. */
static USP_ALWAYS_INLINE const usp_footprint *usp_retrace(usp_course *course, usp_trail *trail,
                                                          uint64_t pc, usp_cpu_traits cpu) {
    usp_position at = course->at;
    usp_footprint *print, *next = usp_retrace_find(course, trail, pc, at.sp);
    if (!next)
        return NULL;
    size_t stepped_to;
    do {
        stepped_to = at.count;
        print = usp_retrace_sizes(course, &at, trail, next, cpu);
        if (print->size == USP_CHAINED_SIZE)
            print = usp_retrace_chain(course, &at, trail, print, cpu);
    } while (print->size != USP_OUTERMOST_SIZE &&
             (next = usp_retrace_step(course, &at, trail, print, cpu)));
    at.rule = usp_footprint_rule(print, &course->space->cache);
    /* The frames since the last single step have one trust, and no argument_bytes. */
    at.callee = at.count != stepped_to ? at.rule : at.callee;
    course->at = at;
    return print;
}

#endif
