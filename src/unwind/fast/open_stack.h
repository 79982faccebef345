/* The fast path on a stack of unknown extent, such as a coroutine's, which is this process's own.
 *
 * Such a stack can be freed at any time, so its extent is never remembered, and a walk asks the
 * system about each page. But a frame that has been read before, with the same return address
 * between the same two addresses, is one that the program is running on. Async-signal-safe. */
#ifndef USP_UNWIND_FAST_OPEN_STACK_H
#define USP_UNWIND_FAST_OPEN_STACK_H

#include "unwind/fast/position.h"

enum { USP_KNOWN_FRAMES = 4096, USP_STACK_PAGE = 4096 };

/* Hashes of frames that have reached into another page. */
extern _Atomic uint64_t usp_known_frames[USP_KNOWN_FRAMES];

/* Takes a step whose frame reaches into another page. A frame is remembered only once it has led to
 * a return address. A corrupt fp can also do that, far away on someone else's stack. */
static USP_ALWAYS_INLINE bool usp_step_to_new_page(usp_fast_path *path, usp_position *at,
                                                   const usp_host *host, usp_stack *stack,
                                                   uint64_t pc, ptrdiff_t cfa, usp_cpu_traits cpu) {
    uint64_t top = path->end_address + (uint64_t)cfa, size = (uint64_t)(cfa - at->sp);
    uint64_t frame = (pc << 16 ^ size << 40 ^ top) * 0x9e3779b97f4a7c15U;
    _Atomic uint64_t *known =
        &usp_known_frames[(top / USP_STACK_PAGE * 4 + (frame >> 62)) % USP_KNOWN_FRAMES];
    if (USP_LIKELY(atomic_load_explicit(known, memory_order_relaxed) == frame)) {
        stack->end = usp_align_up(top, USP_STACK_PAGE);
        return usp_fast_step(path, at, cfa, cpu);
    }
    bool is_far =
        size > USP_STACK_PAGE && usp_entry_shape(path->cache, at->entry)->is.kind == USP_SHAPE_FP;
    if (!host->grow_stack(stack, top) || !usp_fast_step(path, at, cfa, cpu))
        return false;
    if (!is_far)
        atomic_store_explicit(known, frame, memory_order_relaxed);
    return true;
}

/* From a frame with this pc, steps on while callers are cached, and extends `stack` as it goes. */
static USP_ALWAYS_INLINE void usp_run_on_open_stack(usp_fast_path *path, const usp_host *host,
                                                    usp_stack *stack, uint64_t pc,
                                                    usp_cpu_traits cpu) {
    enum { REACH = 1 << 30 };
    /* Places count from an end that is out of the way, so that growing changes none of them. */
    usp_fast_path open = *path;
    usp_position at = open.at;
    open.end = (const uint8_t *)((uintptr_t)open.end + REACH);
    open.end_address += REACH;
    at.sp -= REACH;
    at.fp_at -= at.fp_at ? REACH : 0;
    for (;; pc = usp_load_pc(&open.pcs, at.count - 1)) {
        ptrdiff_t cfa = usp_next_cfa(&open, &at, cpu);
        if (!(open.end_address + (uint64_t)cfa > stack->end
                  ? usp_step_to_new_page(&open, &at, host, stack, pc, cfa, cpu)
                  : usp_fast_step(&open, &at, cfa, cpu)))
            break;
    }
    open.at = at;
    *path = open;
}

#endif
