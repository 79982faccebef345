/* How many bytes a callee that we cannot see pops, on 32-bit x86. A guess is made at the call, and
 * corrected where later code shows the true sp; the solver's run then starts over. */
#ifndef USP_ANALYSIS_POPS_H
#define USP_ANALYSIS_POPS_H

#include "analysis/callee.h"
#include "analysis/solver.h"

/* How far the sp is below the alignment that the x86 ABIs ask for at a call. */
static inline uint32_t usp_call_misalignment(const usp_arch *arch, const usp_state *state) {
    return (arch->word_size - (uint32_t)state->registers[arch->sp].offset) % 16;
}

/* Linux, before the call at node `index` is applied: only a struct's address can be popped. */
void usp_suspect_struct_return(usp_solver *solver, uint32_t index, usp_state *state,
                               usp_callee *callee);

/* Windows, after it has been applied: any of the arguments can be. It returns to `next`. */
void usp_estimate_pops(usp_solver *solver, uint32_t index, uint32_t next, usp_state *state);

/* True if the two differ only by an estimate, so that they should not be met. */
bool usp_learn_pops_at_join(usp_solver *solver, const usp_state *held, const usp_state *arriving,
                            bool is_after_call);

void usp_learn_pops_at_exit(usp_solver *solver, const usp_state *state);

#endif
