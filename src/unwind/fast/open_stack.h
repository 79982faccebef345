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

static USP_ALWAYS_INLINE bool usp_is_frame_mapped(const usp_host *host, usp_stack *stack,
                                                  uint64_t pc, uint64_t sp, uint64_t cfa) {
    uint64_t frame = (pc << 16 ^ (cfa - sp) << 40 ^ cfa) * 0x9e3779b97f4a7c15U;
    _Atomic uint64_t *known =
        &usp_known_frames[(cfa / USP_STACK_PAGE * 4 + (frame >> 62)) % USP_KNOWN_FRAMES];
    if (USP_UNLIKELY(atomic_load_explicit(known, memory_order_relaxed) != frame)) {
        if (!host->grow_stack(stack, cfa))
            return false;
        atomic_store_explicit(known, frame, memory_order_relaxed);
    }
    stack->end = usp_align_up(cfa, USP_STACK_PAGE);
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
        uint64_t top = open.end_address + (uint64_t)cfa;
        if ((top > stack->end &&
             !usp_is_frame_mapped(host, stack, pc, open.end_address + (uint64_t)at.sp, top)) ||
            !usp_fast_step(&open, &at, cfa, cpu))
            break;
    }
    open.at = at;
    *path = open;
}

#endif
