/* Trying one rule on a frame: whether the caller that it leads to can be believed. */
#ifndef USP_UNWIND_VALIDATE_H
#define USP_UNWIND_VALIDATE_H

#include "unwind/apply.h"

typedef enum usp_outcome {
    USP_STEPPED,
    USP_REFUSED, /* `failure` says why; another strategy may do better. */
    USP_ENDED    /* `failure` says why, and it is the walk's last word. */
} usp_outcome;

/* `trust` is what the caller's frame will get, and decides how closely it is checked. */
usp_outcome usp_attempt(usp_walker *walker, const usp_rule *rule, usp_trust trust,
                        usp_stop *failure);

/* NULL if moving to `caller` is progress; otherwise why not. Within a stack the sp must rise.
 * With `may_switch` it may also move to a stack that the walk has not been on. */
const char *usp_check_progress(const usp_walker *walker, const usp_caller *caller, bool may_switch);

/* Whether `address` is known to lie outside the stack that the walk is on. A frame-pointer chain
 * may lead there, as it does from C into Go. */
static inline bool usp_is_on_other_stack(const usp_walker *walker, uint64_t address) {
    enum { LARGEST_STACK = 8 << 20 }; /* Only the part of a stack that is in use may be known. */
    return walker->stack.is_whole && address + LARGEST_STACK < walker->stack.start;
}

/* Accounts for a step that started at `old_sp`. */
void usp_note_progress(usp_walker *walker, uint64_t old_sp);

#endif
