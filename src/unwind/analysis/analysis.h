/* Rules derived from machine code. Addresses are the image's own. What is derived stays with the
 * image, where walks that may not block find it. */
#ifndef USP_UNWIND_ANALYSIS_ANALYSIS_H
#define USP_UNWIND_ANALYSIS_ANALYSIS_H

#include "unwind/image_file.h"

typedef enum usp_verdict {
    USP_VERDICT_RULE,
    USP_VERDICT_UNDECIDED,
    USP_VERDICT_PENDING /* Nobody has looked yet, or memory ran short. */
} usp_verdict;

typedef enum usp_reach { USP_REACH_NO, USP_REACH_MAYBE, USP_REACH_YES } usp_reach;

/* These two are async-signal-safe. `answer` is written only with a rule. */
bool usp_can_analyse(const usp_image *image);
usp_verdict usp_find_derived_rule(const usp_image_file *file, usp_query query, usp_answer *answer);

/* The rest may block. */

usp_verdict usp_derive_rule(usp_image_file *file, usp_query query, usp_answer *answer);

/* Analyses all code that the image's tables do not cover exactly. */
usp_status usp_derive_uncovered(usp_image_file *file, usp_error *error);

/* The bounds of the function that `address` is in, as far as the code tells. */
bool usp_derived_function(usp_image_file *file, uint64_t address, usp_range *function);

/* Whether a call to `target` can lead to the query's pc without a further call. */
usp_reach usp_call_reaches(usp_image_file *file, uint64_t target, usp_query query);

/* Frees what has been derived, when the image goes. */
void usp_forget_analysis(usp_image_file *file);

#endif
