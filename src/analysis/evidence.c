#include "analysis/evidence.h"

#include "analysis/pops.h"

static bool restores(const usp_arch *arch, const usp_instruction *instruction,
                     const usp_state *after) {
    for (const usp_op *op = instruction->ops; op < instruction->ops + instruction->op_count; op++) {
        uint64_t loaded = op->kind == USP_OP_LOAD_MANY ? (uint32_t)op->value
                          : op->kind == USP_OP_LOAD && op->reg < USP_REGISTER_COUNT
                              ? USP_BIT(op->reg)
                              : 0;
        for (; loaded; loaded &= loaded - 1) {
            unsigned reg = usp_lowest_bit(loaded);
            if (usp_is_entry_value(after->registers[reg], reg == arch->link ? arch->pc : reg))
                return true;
        }
    }
    return false;
}

/* A frame that saves nothing and only aligns the stack for calls. */
static bool removes_frame(const usp_arch *arch, const usp_state *before, const usp_state *after) {
    usp_value sp = before->registers[arch->sp];
    return usp_value_from(sp, arch->sp) && sp.offset < 0 && !usp_call_misalignment(arch, before) &&
           usp_is_entry_value(after->registers[arch->sp], arch->sp);
}

/* What a function finds in a callee-saved register means nothing to it. The exception handlers of
 * 32-bit Windows do get their parent's frame that way. */
static bool follows_callers_pointer(const usp_convention *abi, const usp_instruction *instruction,
                                    const usp_state *before) {
    const usp_op *op = instruction->ops;
    return !abi->callees_may_pop && instruction->op_count &&
           (op->kind == USP_OP_LOAD || op->kind == USP_OP_STORE) && op->base < USP_REGISTER_COUNT &&
           op->base != abi->arch->sp && (abi->callee_saved & USP_BIT(op->base)) &&
           usp_is_entry_value(before->registers[op->base], op->base);
}

/* push {r7, lr} with the return address already saved is the start of another function. */
static bool is_second_prologue(const usp_arch *arch, const usp_instruction *instruction,
                               const usp_state *before) {
    const usp_op *op = instruction->ops;
    return instruction->op_count == 2 && op->kind == USP_OP_STORE_MANY && op->base == arch->sp &&
           ((uint32_t)op->value & USP_BIT(arch->link)) && usp_state_slot_of(before, arch->pc) &&
           !usp_is_entry_value(before->registers[arch->link], arch->pc);
}

void usp_judge_instruction(usp_solver *solver, const usp_instruction *instruction,
                           const usp_state *before, const usp_state *after) {
    const usp_convention *abi = &solver->program->abi;
    usp_evidence *evidence = &solver->evidence;
    evidence->contradictions += is_second_prologue(abi->arch, instruction, before);
    evidence->has_restored |=
        restores(abi->arch, instruction, after) || removes_frame(abi->arch, before, after);
    if (evidence->doubts || instruction->flow == USP_FLOW_BRANCH)
        return;
    evidence->doubts = instruction->flow == USP_FLOW_NEXT
                           ? follows_callers_pointer(abi, instruction, before)
                           : !usp_state_keeps_callers_registers(abi, after);
}

void usp_judge_call(usp_solver *solver, const usp_state *state, usp_callee callee) {
    const usp_convention *abi = &solver->program->abi;
    const usp_arch *arch = abi->arch;
    usp_value sp = state->registers[arch->sp];
    if (arch->link != USP_NO_REGISTER)
        solver->evidence.doubts += usp_state_holder_of(state, arch->pc) == arch->link &&
                                   !usp_state_slot_of(state, arch->pc);
    /* Compilers skip the ABI's alignment only for callees that they can see do not need it. */
    else if (!abi->callees_may_pop && sp.base == arch->sp &&
             (callee.kind == USP_CALLEE_OPAQUE || callee.kind == USP_CALLEE_NEVER_RETURNS))
        solver->evidence.doubts += usp_call_misalignment(arch, state) != 0;
}
