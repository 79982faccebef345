#include "unwind/step.h"

#include "base/out_of_memory.h"
#include "unwind/fast/cached_step.h"
#include "unwind/strategies.h"
#include "unwind/validate.h"

/* A frame whose own table leads on, if only to nonsense, is not known to be outermost. A walk that
 * has guessed claims no such knowledge. */
static bool is_contradicted(const usp_step_state *state) {
    const usp_walker *walker = state->walker;
    return state->best_trust == USP_TRUST_CFI && walker->stop.reason == USP_STOP_BAD_UNWIND_INFO &&
           walker->stop.address && !state->caller.is_guess && !walker->first_guess;
}

/* Tries each strategy until one's proposal is accepted or ends the walk. */
static usp_outcome find_caller(usp_step_state *state) {
    usp_walker *walker = state->walker;
    for (const usp_strategy *strategy = usp_strategies;
         strategy->propose && !walker->misses_dropped; strategy++) {
        if (!strategy->propose(state))
            continue;
        usp_stop failure;
        usp_outcome outcome = usp_validate(walker, &state->caller, &failure);
        if (outcome == USP_ENDED && failure.reason == USP_STOP_COMPLETE && is_contradicted(state))
            continue;
        if (outcome == USP_ENDED ||
            (outcome == USP_REFUSED && strategy->is_reported && !walker->stop.reason)) {
            walker->stop = failure;
            state->best_kind = state->caller.kind;
        }
        if (outcome != USP_REFUSED)
            return outcome;
    }
    return USP_REFUSED;
}

static USP_NOINLINE usp_stop_reason step_by_strategies(usp_walker *walker) {
    usp_step_state state;
    memset(&state.no_rule, 0, sizeof state - offsetof(usp_step_state, no_rule));
    state.walker = walker;
    state.found.pin = (usp_pin){0};
    usp_outcome outcome = find_caller(&state);
    if (outcome == USP_ACCEPTED)
        usp_commit(walker, &state.caller);
    usp_unpin(&state.found.pin);
    if (outcome == USP_ACCEPTED)
        return walker->stop.reason = USP_STOP_NONE;
    if (outcome == USP_ENDED && state.caller.is_guess)
        usp_walker_note_guess(walker);
    if (!walker->stop.reason && !state.no_rule.reason)
        state.no_rule.reason = USP_STOP_NO_UNWIND_INFO;
    return usp_walker_stop(walker, walker->stop.reason ? walker->stop : state.no_rule);
}

/* A walk that may block can afford to learn of a library that was loaded since the last refresh. */
static USP_NOINLINE void refresh_if_stale(const usp_walker *walker) {
    usp_space *space = walker->space;
    if (!space->host || walker->cached)
        return;
    usp_pc_info info;
    usp_pc_info_find(&info, space, usp_query_address(usp_walker_query(walker)), false);
    usp_pc_info_release(&info);
    if (!info.module)
        space->host->refresh(NULL);
}

/* A step that ran out of memory may have guessed where a table would have answered. */
static USP_NOINLINE usp_stop_reason step_with_loading(usp_walker *walker) {
    usp_walker before = *walker;
    usp_oom_mark mark = usp_mark_oom();
    refresh_if_stale(walker);
    usp_stop_reason reason = step_by_strategies(walker);
    if (!usp_oom_since(mark))
        return reason;
    *walker = before;
    return usp_walker_stop(
        walker, (usp_stop){USP_STOP_NO_UNWIND_INFO, USP_FRAME_NO_MEMORY,
                           .cause = "memory ran out while its unwind information was being read"});
}

usp_stop_reason usp_step(usp_walker *walker) {
    if (walker->stop.reason)
        return walker->stop.reason;
    if (!walker->cached)
        walker->cached = usp_walker_find_cached(walker, usp_walker_query(walker));
    if (walker->cached && usp_step_cached(walker))
        return USP_STOP_NONE;
    if (walker->cached &&
        usp_entry_shape(&walker->space->cache, walker->cached)->is.kind == USP_SHAPE_OUTERMOST)
        return usp_walker_stop(walker, (usp_stop){.reason = USP_STOP_COMPLETE});
    return usp_may_block(walker) ? step_with_loading(walker) : step_by_strategies(walker);
}
