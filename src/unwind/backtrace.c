#include "unwind/backtrace.h"

#include "unwind/fast/fast_path.h"
#include "unwind/step.h"

static USP_ALWAYS_INLINE void emit(usp_backtrace_state *walk) {
    const usp_walker *walker = &walk->walker;
    usp_annotate_frame(walk, walk->count, walker->trust, walker->frame_flags);
    usp_store_pc(&walk->pcs, walk->count++, usp_walker_pc(walker));
}

/* A stack that exactly fills the array was not cut by it, so a full one takes one more step. */
static void explain(usp_backtrace_state *walk, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    *stop = (usp_stop){USP_STOP_FRAME_LIMIT, walker->frame_flags, .pc = usp_walker_pc(walker)};
    if (walk->pcs.capacity && usp_step(walker))
        *stop = walker->stop;
}

static USP_ALWAYS_INLINE void fill(usp_backtrace_state *walk, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    while (!walk->may_be_fast || !usp_take_fast_path(walk)) {
        if (walk->count == walk->pcs.capacity || usp_step(walker)) {
            if (stop && !walker->misses_dropped)
                explain(walk, stop);
            return;
        }
        emit(walk);
    }
    if (stop)
        *stop = usp_stop_at(walker, (usp_stop){.reason = USP_STOP_COMPLETE},
                            usp_load_pc(&walk->pcs, walk->count - 1), USP_FRAME_AFTER_CALL);
}

bool usp_finish_backtrace(usp_backtrace_state *walk, usp_stop *stop) {
    const usp_walker *walker = &walk->walker;
    walk->may_be_fast &= !(walker->flags & USP_BYPASSES_CACHE);
    if (!walk->skips_first && walk->pcs.capacity)
        emit(walk);
    fill(walk, stop);
    return !walker->misses_dropped;
}

size_t usp_refuse_backtrace(usp_stop *stop, const char *mistake) {
    if (stop)
        *stop = (usp_stop){USP_STOP_BAD_ARGUMENT, .cause = mistake};
    return 0;
}
