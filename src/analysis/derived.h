/* The rows that analysis has derived for an image. They are added a stretch at a time, under the
 * image's lock, and read without one. */
#ifndef USP_ANALYSIS_DERIVED_H
#define USP_ANALYSIS_DERIVED_H

#include "analysis/analysis.h"
#include "analysis/program.h"

typedef struct usp_derived_row {
    uint32_t start, end;
    uint32_t function_start, function_end;
    int32_t sp_height, fp_height; /* As usp_state_height gives them. */
    const usp_rule *rule;         /* Only usp_rule_size bytes of it; NULL if undecided. */
} usp_derived_row;

/* NULL if the address has not been analysed. Async-signal-safe. */
const usp_derived_row *usp_find_row(const usp_analysis *analysis, uint64_t address);

/* Takes the image's lock, and gives its code. NULL, without the lock, if it cannot be analysed. */
usp_program *usp_lock_program(usp_analysis *analysis);
void usp_unlock_program(usp_analysis *analysis);

/* With the lock held: the row, analysing its stretch if need be. NULL if the address is not code,
 * or memory runs out. */
const usp_derived_row *usp_derive_row(usp_analysis *analysis, uint64_t address);

#endif
