/* One step of a walk: look up a rule, apply it, validate the caller, commit. */
#ifndef USP_UNWIND_STEP_H
#define USP_UNWIND_STEP_H

#include "unwind/walker.h"

/* Moves to the caller, or fills `stop` and returns its reason. */
usp_stop_reason usp_step(usp_walker *walker);

#endif
