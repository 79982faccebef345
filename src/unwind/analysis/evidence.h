/* What single instructions say about the state that a run started with. */
#ifndef USP_UNWIND_ANALYSIS_EVIDENCE_H
#define USP_UNWIND_ANALYSIS_EVIDENCE_H

#include "unwind/analysis/callee.h"
#include "unwind/analysis/solver.h"

void usp_judge_instruction(usp_solver *solver, const usp_instruction *instruction,
                           const usp_state *before, const usp_state *after);

void usp_judge_call(usp_solver *solver, const usp_state *state, usp_callee callee);

#endif
