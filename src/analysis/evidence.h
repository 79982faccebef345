/* What single instructions say about the state that a run started with. */
#ifndef USP_ANALYSIS_EVIDENCE_H
#define USP_ANALYSIS_EVIDENCE_H

#include "analysis/callee.h"
#include "analysis/solver.h"

void usp_judge_instruction(usp_solver *solver, const usp_instruction *instruction,
                           const usp_state *before, const usp_state *after);

void usp_judge_call(usp_solver *solver, const usp_state *state, usp_callee callee);

#endif
