/* Applying a rule to a walker, in two halves, so that a caller can be checked before the walk
 * moves to it. */
#ifndef USP_UNWIND_APPLY_H
#define USP_UNWIND_APPLY_H

#include "unwind/walker.h"

typedef struct usp_caller {
    uint64_t sp_bias;  /* In: how much higher than it reads the rule is to take the sp. */
    uint64_t stand_in; /* In: if not 0, where the CFA's rule reads in place of below the sp. */
    uint64_t cfa;
    uint64_t sp;
    uint64_t pc;
    bool is_anchored; /* The pc was read from the frame that is being left. */
    bool is_stale;    /* It was read from just below the sp, where nothing is kept. */
} usp_caller;

/* Works out the caller's CFA, sp and pc. On failure fills the reason, address and cause of
 * `failure`. */
bool usp_locate_caller(usp_walker *walker, const usp_rule *rule, usp_caller *caller,
                       usp_stop *failure);

/* Restores the other registers and moves to the caller. A saved register that cannot be read
 * becomes unknown, and costs nothing more. */
void usp_enter_caller(usp_walker *walker, const usp_rule *rule, const usp_caller *caller,
                      usp_trust trust);

#endif
