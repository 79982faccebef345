/* Telling the base of a stack from a place that only looks like it. */
#ifndef USP_UNWIND_OUTERMOST_H
#define USP_UNWIND_OUTERMOST_H

#include "unwind/apply.h"

/* Whether no frame can lie above `sp`: nothing up there looks like a return address. */
bool usp_is_at_stack_base(usp_walker *walker, uint64_t sp);

/* Whether the zero return address of `caller`, which was found with this trust, is the ABI's
 * terminator. Anywhere but at the base it means that the stack was overwritten. */
bool usp_is_terminator(usp_walker *walker, const usp_caller *caller, usp_trust trust);

#endif
