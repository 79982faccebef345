/* A run that goes on past a call which never returns overruns into other code. Each of these sees
 * one sign of that, and marks the call, so that the run starts over and ends there. */
#ifndef USP_ANALYSIS_OVERRUN_H
#define USP_ANALYSIS_OVERRUN_H

#include "analysis/solver.h"

/* For a node that is reached in two states that cannot meet. */
void usp_learn_overrun_at_join(usp_solver *solver, const usp_node *node);

/* For a return or tail call that does not add up. */
void usp_learn_overrun_at_exit(usp_solver *solver, const usp_state *state);

/* For any instruction. A function has only one frame record. */
void usp_learn_overrun_at_prologue(usp_solver *solver, const usp_state *before,
                                   const usp_state *after);

#endif
