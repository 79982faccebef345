/* A whole walk from given registers, in any address space. */
#include "base/blocking.h"
#include "unwind/backtrace.h"
#include "unwind/step.h"

USP_LINKS_BLOCKING_PARTS;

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
