#include "analysis/pops.h"

/* The true sp has turned up where `state` had an estimate. That fixes the call that caused it. */
static void learn_sp(usp_solver *solver, const usp_state *state, int32_t true_sp) {
    const usp_convention *abi = &solver->program->abi;
    if (solver->nodes.items[state->estimated_by - 1].run != solver->run ||
        usp_state_has_frame_record(abi, state))
        return;
    usp_node *call = usp_solver_lessons(solver, state->estimated_by);
    int64_t sp_after = (int64_t)call->sp_after + true_sp - state->registers[abi->arch->sp].offset;
    if (call->knows_sp_after || sp_after > 0 || sp_after < INT32_MIN)
        return;
    call->sp_after = (int32_t)sp_after;
    call->knows_sp_after = solver->has_learnt = true;
}

/* The sp has turned out to be `missing` bytes higher than `state` has it. */
static void learn_struct_return(usp_solver *solver, const usp_state *state, int64_t missing) {
    if (missing != 4 || !state->suspect ||
        solver->nodes.items[state->suspect - 1].run != solver->run)
        return;
    solver->has_learnt = usp_solver_lessons(solver, state->suspect)->returns_struct = true;
}

/* True if an estimate is involved, so that the two sps need not be equal. */
static bool join_estimates(usp_solver *solver, const usp_state *held, const usp_state *arriving) {
    unsigned sp = solver->program->abi.arch->sp;
    if ((!held->estimated_by && !arriving->estimated_by) ||
        held->registers[sp].base != arriving->registers[sp].base)
        return false;
    if (!held->estimated_by)
        learn_sp(solver, arriving, held->registers[sp].offset);
    else if (!arriving->estimated_by)
        learn_sp(solver, held, arriving->registers[sp].offset);
    return held->registers[sp].offset != arriving->registers[sp].offset;
}

bool usp_learn_pops_at_join(usp_solver *solver, const usp_state *held, const usp_state *arriving,
                            bool is_after_call) {
    if (join_estimates(solver, held, arriving))
        return true;
    unsigned sp = solver->program->abi.arch->sp;
    int64_t higher_by = (int64_t)held->registers[sp].offset - arriving->registers[sp].offset;
    if (!is_after_call && held->registers[sp].base == arriving->registers[sp].base)
        learn_struct_return(solver, higher_by > 0 ? arriving : held,
                            higher_by > 0 ? higher_by : -higher_by);
    return false;
}

void usp_learn_pops_at_exit(usp_solver *solver, const usp_state *state) {
    if (state->estimated_by)
        learn_sp(solver, state, 0);
    learn_struct_return(solver, state,
                        -(int64_t)state->registers[solver->program->abi.arch->sp].offset);
}

/* call f; add esp, 8 and call f; pop ecx: the caller pops, so the callee does not. */
static bool caller_pops(usp_program *program, uint32_t address) {
    unsigned sp = program->abi.arch->sp;
    for (unsigned count = 0; count < 3; count++) {
        const usp_instruction *next = usp_program_lift(program, address);
        for (const usp_op *op = next->ops; op < next->ops + next->op_count; op++) {
            if (op->kind == USP_OP_PUSH ||
                (op->kind == USP_OP_LOAD && op->base == sp && next->op_count > 1 &&
                 op->reg != program->lifter->discard))
                return false;
            if (op->kind == USP_OP_SET && op->reg == sp)
                return op->base == sp && op->value > 0 && next->flow == USP_FLOW_NEXT &&
                       usp_program_lift(program, address + next->length)->flow != USP_FLOW_RETURN;
        }
        if (next->flow != USP_FLOW_NEXT)
            return false;
        address += next->length;
    }
    return false;
}

void usp_estimate_pops(usp_solver *solver, uint32_t index, uint32_t next, usp_state *state) {
    const usp_convention *abi = &solver->program->abi;
    usp_value sp = state->registers[abi->arch->sp];
    usp_node *call = usp_solver_lessons(solver, index + 1);
    if (sp.base != abi->arch->sp && sp.base != USP_REALIGNED)
        return;
    state->flags |= USP_STATE_POPS_INFERRED;
    if (call->knows_sp_after) {
        state->estimated_by = state->slack = 0;
        usp_state_set(abi, state, abi->arch->sp, (usp_value){call->sp_after, sp.base, false});
    } else if (sp.offset < state->floor && !caller_pops(solver->program, next)) {
        state->slack =
            (uint32_t)usp_min(state->slack + ((uint64_t)state->floor - (uint64_t)sp.offset), 256);
        state->estimated_by = index + 1;
        call->sp_after = state->floor;
        usp_state_set(abi, state, abi->arch->sp, (usp_value){state->floor, sp.base, false});
    }
}

void usp_suspect_struct_return(usp_solver *solver, uint32_t index, usp_state *state,
                               usp_callee *callee) {
    const usp_convention *abi = &solver->program->abi;
    const usp_arch *arch = abi->arch;
    if (!solver->program->lifter->pushes_arguments || abi->callees_may_pop ||
        callee->kind == USP_CALLEE_HELPER)
        return;
    uint32_t misalignment = usp_call_misalignment(arch, state);
    learn_struct_return(solver, state, misalignment);
    bool may_pop = callee->kind == USP_CALLEE_OPAQUE &&
                   state->registers[arch->sp].base == arch->sp && !misalignment;
    bool pops = may_pop && usp_solver_lessons(solver, index + 1)->returns_struct;
    state->suspect = may_pop && !pops ? index + 1 : 0;
    callee->pops = pops ? 4 : callee->pops;
}
