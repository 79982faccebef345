/* Finding the rule for an address on a cache miss: tables first, then the machine code. */
#ifndef USP_UNWIND_LOOKUP_H
#define USP_UNWIND_LOOKUP_H

#include "unwind/place.h"

/* The code at a program's or loader's entry point makes its last call within this many bytes. */
enum { USP_LONGEST_ENTRY = 96 };

typedef struct usp_found_rule {
    usp_answer answer;
    usp_pin pin;        /* Of the module that holds the rule's bytecode. */
    const char *source; /* The table that answered, or that is at fault. */
    bool has_rule;
    bool is_body_only;  /* As USP_LOOKUP_BODY_ONLY. */
    bool is_final;      /* No later loading or analysis can improve it, so it may be cached. */
    uint64_t key_delta; /* Of the window of keys that it belongs in. */
    /* Without a rule: why not. */
    usp_stop_reason reason;
    const char *cause;
    uint64_t problem_offset;
    const usp_module *runtime; /* The module, if it has a callback that steps it. */
    /* 1 + how far the pc is past the image's entry point, with no table entry between; or 0. */
    uint64_t past_entry;
    bool is_planted; /* A return address that begins a function, with no table just before it. */
    uint64_t work;   /* Of all the tables that were asked; see usp_answer. */
} usp_found_rule;

/* Replaces the resolution's `pin`, which starts as zero and which the caller releases. Without
 * USP_WALK_MAY_BLOCK it notes the work that it had to leave. */
void usp_look_up_rule(usp_space *space, usp_query query, uint32_t flags,
                      usp_found_rule *resolution);

/* The same within a module, for addresses as it is mapped; also those of the answer.
 * `bookmark` may be NULL. */
void usp_look_up_in_module(usp_module *module, usp_query query, uint32_t flags,
                           usp_bookmark *bookmark, usp_found_rule *resolution);

/* For a listing of a module that usp_is_work_bounded has ended at `address`. */
usp_status usp_fail_long_table(const usp_module *module, uint64_t address, usp_error *error);

#endif
