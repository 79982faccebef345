/* The ways to find a frame's caller, in the order in which they are tried. */
#ifndef USP_UNWIND_STRATEGIES_H
#define USP_UNWIND_STRATEGIES_H

#include "unwind/apply.h"
#include "unwind/lookup.h"

/* A step in progress. The walker's `stop` has the first refusal, which is about the best source. */
typedef struct usp_step_state {
    usp_walker *walker;
    usp_caller caller;         /* The proposal. */
    usp_found_rule found;      /* Holds its rule. Any strategy may replace it. */
    usp_stop no_rule;          /* Why the first lookup found nothing, if it did not. */
    usp_trust best_trust;      /* Of the rule that it found; 0 without one. */
    usp_return_kind best_kind; /* Of the address that this rule led to. */
    bool is_derived;           /* `found` has the rule that the machine code gives. */
    bool doubts_link;          /* The link register may have held a caller. */
} usp_step_state;

typedef struct usp_strategy {
    /* Fills in the state's zeroed `caller`, or returns false if it has nothing to offer. */
    bool (*propose)(usp_step_state *state);
    bool is_reported; /* Its refusal can be why the walk ends. A failed guess says nothing new. */
} usp_strategy;

/* Ends with one that has no `propose`. */
extern const usp_strategy usp_strategies[];

#endif
