/* Looking at the rules that a walk would use. */
#ifndef UNSPOOL_RULES_H
#define UNSPOOL_RULES_H

#include <unspool/walk.h>

/* A run of instructions that share a rule. Its strings are valid during the callback. */
typedef struct usp_rule_row {
    uint32_t size;
    uint32_t reserved;
    uint64_t start;
    uint64_t end;
    uint64_t function_start; /* The range that the table's entry or the analysis covers. */
    uint64_t function_end;
    const char *source;  /* ".eh_frame", ".pdata", "analysis" and so on. */
    const char *rule;    /* Such as "cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]"; empty on a problem. */
    const char *problem; /* Why there is no rule, or empty. */
} usp_rule_row;

/* Returns 0 to go on. */
typedef int32_t (*usp_rule_row_fn)(void *context, const usp_rule_row *row);

/* Reports, in order, the rows that overlap the addresses from `start` up to `end`, loading the
 * module and analysing code as needed. `flags` takes USP_WALK_NO_ANALYSIS and USP_WALK_NO_TABLES. */
USP_API usp_status usp_module_each_rule(usp_module *module, uint64_t start, uint64_t end,
                                        uint32_t flags, usp_rule_row_fn visit, void *context,
                                        usp_error *error);

#endif
