/* Applying a rule to a walker, in two halves, so that a caller can be validated before the walk
 * moves to it. */
#ifndef USP_UNWIND_APPLY_H
#define USP_UNWIND_APPLY_H

#include "unwind/return_address.h"

typedef struct usp_caller {
    /* What a strategy proposes: a rule, or else all the registers from a runtime's callback. */
    const usp_rule *rule;
    const usp_registers *registers;
    uint64_t sp_bias;  /* How much higher than it reads the rule is to take the sp. */
    uint64_t stand_in; /* If not 0, where the CFA's rule reads in place of below the sp. */
    usp_trust trust;
    bool is_guess;         /* The frame may be invented, or one may have been skipped. */
    usp_return_kind needs; /* What the return address must be at least. */
    /* What usp_apply works out. */
    uint64_t cfa;
    uint64_t sp;
    uint64_t pc;
    uint8_t mode_bits;
    bool is_anchored; /* The pc was read from the frame that is being left. */
    bool is_stale;    /* It was read from just below the sp, where nothing is kept. */
    /* What usp_validate learns. */
    usp_return_kind kind;
    usp_entry cached;
} usp_caller;

/* Works out the caller's CFA, sp and pc. On failure fills the reason, address and cause of
 * `failure`. */
bool usp_apply(usp_walker *walker, usp_caller *caller, usp_stop *failure);

/* Restores the other registers and moves to the caller. A saved register that cannot be read
 * becomes unknown. */
void usp_commit(usp_walker *walker, const usp_caller *caller);

#endif
