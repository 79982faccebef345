#include "analysis/overrun.h"

static void blame(usp_solver *solver, uint32_t call) {
    solver->has_learnt = usp_solver_lessons(solver, call)->never_returns = true;
}

void usp_learn_overrun_at_join(usp_solver *solver, const usp_node *node) {
    if (node->is_after_call && node->run == solver->run)
        blame(solver, node->last_call);
}

/* The last call before this point that was made with `*sp`, or with any if that is NULL. */
static void blame_last_call(usp_solver *solver, const usp_value *sp) {
    enum { MOST_CALLS = 64 };
    unsigned sp_number = solver->program->abi.arch->sp;
    uint32_t place = solver->last_call;
    for (unsigned count = 0; place && count < MOST_CALLS; count++) {
        const usp_node *call = &solver->nodes.items[place - 1];
        const usp_state *state = usp_solver_state(solver, call->state);
        if (!call->calls_helper && (!sp || usp_value_equal(state->registers[sp_number], *sp))) {
            blame(solver, place);
            return;
        }
        place = call->last_call;
    }
}

/* Code that leaves with the sp that a call had is the function after that call. */
void usp_learn_overrun_at_exit(usp_solver *solver, const usp_state *state) {
    const usp_value *sp = &state->registers[solver->program->abi.arch->sp];
    if (sp->offset < 0)
        blame_last_call(solver, sp);
}

void usp_learn_overrun_at_prologue(usp_solver *solver, const usp_state *before,
                                   const usp_state *after) {
    const usp_convention *abi = &solver->program->abi;
    usp_value fp = after->registers[abi->arch->fp];
    if (usp_value_from(fp, abi->arch->sp) && fp.offset < before->registers[abi->arch->fp].offset &&
        usp_state_has_frame_record(abi, before))
        blame_last_call(solver, NULL);
}
