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

/* From a frame with this pc, steps on while callers are cached, and extends `stack` as it goes. */
static USP_ALWAYS_INLINE void usp_run_on_open_stack(usp_fast_path *path, const usp_host *host,
                                                    usp_stack *stack, uint64_t pc,
                                                    usp_cpu_traits cpu) {
    usp_fast_path open = *path;
    usp_position at = open.at;
    for (;; pc = usp_load_pc(&open.pcs, at.count - 1)) {
        ptrdiff_t cfa = usp_next_cfa(&open, &at, cpu);
        if (cfa > 0) {
            uint64_t top = open.end_address + (uint64_t)cfa;
            uint64_t frame = usp_hash_step(pc << 16 ^ (uint64_t)(cfa - at.sp), top);
            _Atomic uint64_t *known =
                &usp_known_frames[(top / USP_STACK_PAGE * 4 + frame % 4) % USP_KNOWN_FRAMES];
            if (USP_UNLIKELY(atomic_load_explicit(known, memory_order_relaxed) != frame)) {
                stack->end = open.end_address;
                if (!host->grow_stack(stack, top))
                    break;
                atomic_store_explicit(known, frame, memory_order_relaxed);
            }
            ptrdiff_t growth = (ptrdiff_t)(usp_align_up(top, USP_STACK_PAGE) - open.end_address);
            open.end += growth;
            open.end_address += (uint64_t)growth;
            at.sp -= growth;
            at.fp_at -= at.fp_at ? growth : 0;
            cfa -= growth;
        }
        if (!usp_fast_step(&open, &at, cfa, cpu))
            break;
    }
    stack->end = open.end_address;
    open.at = at;
    *path = open;
}

#endif
