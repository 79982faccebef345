/* The state at an instruction, told by what the code goes on to undo before it returns. */
#ifndef USP_ANALYSIS_LOOK_AHEAD_H
#define USP_ANALYSIS_LOOK_AHEAD_H

#include "analysis/program.h"

/* False if no return is found. Each instruction that it visits comes out of `*budget`. */
bool usp_look_ahead(usp_program *program, uint32_t address, size_t *budget, usp_state *state);

#endif
