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
 * module and analysing code as needed. `flags` takes USP_WALK_NO_ANALYSIS and USP_WALK_NO_TABLES.
 * Like usp_module_check, it ends with USP_ERROR_LIMIT in a function of very many rows. */
USP_API usp_status usp_module_each_rule(usp_module *module, uint64_t start, uint64_t end,
                                        uint32_t flags, usp_rule_row_fn visit, void *context,
                                        usp_error *error);

typedef uint32_t usp_finding_kind;
enum {
    USP_FINDING_NO_TABLE = 0,     /* No table covers this code, but analysis gives it rules. */
    USP_FINDING_NO_RULE = 1,      /* Neither does. It may be data. */
    USP_FINDING_DISAGREEMENT = 2, /* The table and the code put the caller's frame apart. */
    USP_FINDING_DAMAGED = 3       /* The table cannot be read. */
};

/* A run of instructions at which stacks may break. Its strings are valid during the callback. */
typedef struct usp_finding {
    uint32_t size;
    usp_finding_kind kind;
    uint64_t start;
    uint64_t end;
    const char *table;    /* The table's rule at `start`, or what is wrong with it; or empty. */
    const char *analysis; /* The derived rule there, or empty. */
} usp_finding;

/* Returns 0 to go on. */
typedef int32_t (*usp_finding_fn)(void *context, const usp_finding *finding);

/* Counts of instructions, padding aside. */
typedef struct usp_check_totals {
    uint32_t size;
    uint32_t reserved;
    uint64_t without_table;
    uint64_t agreeing;
    uint64_t disagreeing;
    uint64_t undecided; /* The analysis has no rule, or one that cannot be compared. */
} usp_check_totals;

/* Analyses all of the module's code without looking at its tables, and compares the two. `visit`
 * and `totals` may be NULL. */
USP_API usp_status usp_module_check(usp_module *module, usp_finding_fn visit, void *context,
                                    usp_check_totals *totals, usp_error *error);

#endif
