/* Telling a stack's outermost frame from one that only looks like it, where no table says. */
#ifndef USP_UNWIND_OUTERMOST_H
#define USP_UNWIND_OUTERMOST_H

#include "unwind/apply.h"

/* Whether no frame can lie above the walker's: nothing up there looks like a return address. */
bool usp_is_at_stack_base(usp_walker *walker);

/* Whether the zero return address of `caller` is the ABI's terminator. Anywhere but at the base it
 * is only a zero. */
bool usp_is_terminator(usp_walker *walker, const usp_caller *caller);

#endif
