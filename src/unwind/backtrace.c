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

/* A copy may have left the processor's caches, and each slot waits for the one before. It mostly
 * starts at the sp, and looking at the registers first would be one more wait. */
static void prefetch_copy(const usp_walk_options *options) {
    enum { LINE = 64, AHEAD = 2048 };
    size_t size = options->stack ? usp_clamp(options->stack_size, AHEAD) : 0;
    for (size_t at = 0; at < size; at += LINE)
        USP_PREFETCH((const uint8_t *)options->stack + at);
}

size_t usp_walk_into(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, void *pcs, size_t pc_size, size_t capacity,
                     usp_stop *stop) {
    usp_backtrace_state walk;
    prefetch_copy(options);
    for (bool is_first = true;; is_first = false) {
        usp_copy_registers(&walk.walker.registers, registers);
        const char *mistake = usp_walker_start(&walk.walker, space, options);
        if (mistake)
            return usp_refuse_backtrace(stop, mistake);
        _Atomic uint64_t *account = walk.walker.account;
        size_t allowed =
            account ? usp_clamp(usp_budget_allows(space->budget, account), capacity) : capacity;
        usp_backtrace_init(&walk, usp_pcs_of(pcs, pc_size, allowed), options->trail, is_first);
        walk.trusts = options->trusts;
        walk.frame_flags = options->frame_flags;
        if (!usp_finish_backtrace(&walk, stop))
            continue;
        if (account)
            usp_budget_pay(space->budget, account, walk.count + walk.walker.cost + 1);
        if (allowed < capacity && stop && stop->reason == USP_STOP_FRAME_LIMIT)
            stop->cause = usp_over_budget;
        return walk.count;
    }
}

size_t usp_walk(usp_space *space, const usp_registers *registers, const usp_walk_options *given,
                uint64_t *pcs, size_t capacity, usp_stop *stop) {
    usp_walk_options options;
    if (!usp_read_walk_options(&options, given))
        return usp_refuse_backtrace(stop, usp_without_size);
    return usp_walk_into(space, registers, &options, pcs, sizeof *pcs, capacity, stop);
}
