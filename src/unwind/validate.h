/* What makes a frame believable. Every strategy's proposal passes through here. */
#ifndef USP_UNWIND_VALIDATE_H
#define USP_UNWIND_VALIDATE_H

#include "unwind/apply.h"

typedef enum usp_outcome {
    USP_ACCEPTED,
    USP_REFUSED, /* `failure` says why; another strategy may do better. */
    USP_ENDED    /* `failure` says why, and it is the walk's last word. */
} usp_outcome;

/* Applies the proposal in `caller`, and checks where it leads. The walker stays where it is. */
usp_outcome usp_validate(usp_walker *walker, usp_caller *caller, usp_stop *failure);

/* Whether `address` is known to lie outside the stack that the walk is on. A frame-pointer chain
 * may lead there, when a runtime has switched stacks to call native code. */
static inline bool usp_is_on_other_stack(const usp_walker *walker, uint64_t address) {
    enum { LARGEST_STACK = 8 << 20 }; /* Only the part of a stack that is in use may be known. */
    return walker->stack.is_whole && address + LARGEST_STACK < walker->stack.start;
}

/* The cause of a stop that an overflow of zeros leaves. */
extern const char usp_returns_to_zero[];

#endif
