/* Finding the rule for an address on a cache miss: tables first, then the machine code. */
#ifndef USP_UNWIND_LOOKUP_H
#define USP_UNWIND_LOOKUP_H

#include "space/pc_info.h"
#include "unwind/walker.h"

typedef struct usp_found_rule {
    union {
        usp_answer answer;
        usp_registers stepped; /* For the stepper: what a runtime's callback has made. */
    };
    usp_pin pin;        /* Of the module that holds the rule's bytecode. */
    const char *source; /* The table that answered, or that is at fault. */
    bool has_rule;
    bool is_doubtful;  /* That, at a pc that may be outside the body, and the code was no help. */
    bool is_body_only; /* As USP_LOOKUP_BODY_ONLY. */
    bool is_final;     /* No later loading or analysis can improve it, so it may be cached. */
    bool is_unloadable;
    /* Without a rule: why not. */
    usp_stop_reason reason;
    const char *cause;
    uint64_t problem_offset;
    const usp_module *runtime; /* The module, if it has a callback that steps it. */
    uint64_t entry_point;      /* The image's, as it is mapped; or 0. */
    bool is_in_entry;          /* The pc is in the code there, and no table says more. */
    uint64_t work;             /* Of all the tables that were asked; see usp_answer. */
} usp_found_rule;

/* Replaces the result's `pin`, which starts as zero and which the caller releases. Without
 * USP_WALK_MAY_BLOCK it notes the work that it had to leave. */
void usp_look_up_rule(usp_space *space, usp_query query, uint32_t flags, usp_found_rule *found);

/* The same within a module, for addresses as it is mapped; also those of the answer.
 * `bookmark` may be NULL. */
void usp_look_up_in_module(usp_module *module, usp_query query, uint32_t flags,
                           usp_bookmark *bookmark, usp_found_rule *found);

/* The parts of a lookup that the fast path shares. */

static inline void usp_move_answer(usp_answer *answer, uint64_t bias) {
    answer->function.start += bias;
    answer->function.end += bias;
    answer->row_start += answer->row_start ? bias : 0;
    answer->row_end += answer->row_end ? bias : 0;
}

/* A trampoline is entered at its first byte, so as a return address it is looked up in whatever
 * precedes it. And some kernels' tables describe only part of a signal frame. */
static inline bool usp_may_be_trampoline(const usp_arch *arch, usp_query query,
                                         const usp_answer *answer) {
    return answer->function.end == query.pc || ((answer->rule.flags & USP_RULE_SIGNAL_FRAME) &&
                                                !usp_rule_find(&answer->rule, arch->sp));
}

/* A row is cached as a whole, so it must end with its module. */
static inline void usp_clip_row(const usp_pc_info *info, usp_answer *answer) {
    uint64_t size = info->module ? info->module->info.length : info->image ? info->image->size : 0;
    if (answer->row_start < info->base || answer->row_end - info->base > size)
        answer->row_start = 0;
}

/* Before a lookup whose answer may be cached. */
static inline usp_cache_item usp_begin_item(usp_space *space, usp_query query) {
    return (usp_cache_item){query,
                            {query.pc, query.pc + 1},
                            .generation = atomic_load(&space->cache.generation),
                            .loader_state = atomic_load(&space->cache.loader_state)};
}

static inline usp_entry usp_keep_answer(usp_space *space, usp_cache_item *item,
                                        const usp_answer *answer, bool is_unloadable) {
    usp_range row = {answer->row_start, answer->row_end};
    if (row.start && !(answer->rule.flags & USP_RULE_SIGNAL_FRAME) &&
        usp_range_holds(row, item->query.pc))
        item->row = row;
    item->rule = &answer->rule;
    item->loader_state_now = is_unloadable ? space->host->loader_state : NULL;
    return usp_cache_store(&space->cache, space->arch, item);
}

/* For a listing of a module that usp_is_work_bounded has ended at `address`. */
usp_status usp_fail_long_table(const usp_module *module, uint64_t address, usp_error *error);

#endif
