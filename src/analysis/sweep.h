/* Giving a state to every instruction of a stretch, also to those that no known path reaches. */
#ifndef USP_ANALYSIS_SWEEP_H
#define USP_ANALYSIS_SWEEP_H

#include "analysis/solver.h"

/* The result depends on the stretch alone, never on what was analysed before. */
void usp_sweep(usp_solver *solver, usp_stretch stretch);

#endif
