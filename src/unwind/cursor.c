/* The public cursor: a walker in storage of the caller's. */
#include "base/blocking.h"
#include "unwind/step.h"

USP_LINKS_BLOCKING_PARTS;

_Static_assert(sizeof(usp_walker) <= sizeof(usp_cursor), "a walker must fit a cursor");

static usp_walker *walker_of(usp_cursor *cursor) {
    return (usp_walker *)(void *)cursor;
}

static const usp_walker *const_walker_of(const usp_cursor *cursor) {
    return (const usp_walker *)(const void *)cursor;
}

usp_status usp_cursor_init(usp_cursor *cursor, usp_space *space, const usp_registers *registers,
                           const usp_walk_options *given) {
    usp_walk_options options;
    usp_walker *walker = walker_of(cursor);
    walker->stop = (usp_stop){0};
    usp_copy_registers(&walker->registers, registers);
    const char *mistake = usp_read_walk_options(&options, given)
                              ? usp_walker_start(walker, space, &options)
                              : usp_without_size;
    if (!mistake)
        return USP_OK;
    /* Leave a cursor that is safe to use, and goes nowhere. */
    *walker = (usp_walker){.arch = usp_arch_for(USP_HOST_CPU),
                           .stop = {USP_STOP_BAD_ARGUMENT, .cause = mistake}};
    return USP_ERROR_ARGUMENT;
}

static USP_NOINLINE usp_stop_reason step_on_budget(usp_walker *walker) {
    usp_budget *budget = walker->space->budget;
    if (!walker->stop.reason && walker->cost + 1 >= usp_budget_allows(budget, walker->account))
        walker->stop = (usp_stop){USP_STOP_FRAME_LIMIT, walker->frame_flags, usp_walker_pc(walker),
                                  .cause = usp_over_budget};
    walker->cost += !walker->stop.reason;
    usp_stop_reason reason = usp_step(walker);
    usp_budget_pay(budget, walker->account, walker->cost + 1);
    return reason;
}

usp_stop_reason usp_cursor_step(usp_cursor *cursor) {
    usp_walker *walker = walker_of(cursor);
    return walker->account ? step_on_budget(walker) : usp_step(walker);
}

void usp_cursor_frame(const usp_cursor *cursor, usp_frame *frame) {
    const usp_walker *walker = const_walker_of(cursor);
    *frame = (usp_frame){.pc = usp_walker_pc(walker),
                         .sp = usp_walker_sp(walker),
                         .trust = walker->trust,
                         .flags = walker->frame_flags,
                         .mode_bits = walker->mode_bits};
}

void usp_cursor_registers(const usp_cursor *cursor, usp_registers *registers) {
    usp_walker_get_registers(const_walker_of(cursor), registers);
}

void usp_cursor_stop(const usp_cursor *cursor, usp_stop *stop) {
    *stop = const_walker_of(cursor)->stop;
}
