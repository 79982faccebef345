/* Rules derived from machine code. Addresses are the image's own. What is derived stays with the
 * image, where walks that may not block find it. */
#ifndef USP_ANALYSIS_ANALYSIS_H
#define USP_ANALYSIS_ANALYSIS_H

#include "base/os.h"
#include "formats/image.h"

#include <stdatomic.h>

/* What has been derived from one image so far. It starts as zero, but for `image`. */
typedef struct usp_analysis {
    const usp_image *image;
    usp_mutex lock;
    usp_arena arena; /* For rows and rules; guarded by `lock`. */
    struct usp_derived *_Atomic derived;
} usp_analysis;

typedef enum usp_verdict {
    USP_VERDICT_RULE,
    USP_VERDICT_UNDECIDED,
    USP_VERDICT_PENDING /* Nobody has looked yet, or memory ran short. */
} usp_verdict;

typedef enum usp_reach { USP_REACH_NO, USP_REACH_MAYBE, USP_REACH_YES } usp_reach;

/* The pointers at fixed addresses, such as imports, through which a function makes tail calls. */
typedef struct usp_exits {
    uint64_t slots[4];
    size_t count;
} usp_exits;

/* These two are async-signal-safe. `answer` is written only with a rule. */
bool usp_can_analyse(const usp_image *image);
usp_verdict usp_find_derived_rule(const usp_analysis *analysis, usp_query query,
                                  usp_answer *answer);

/* The rest may block. */

usp_verdict usp_derive_rule(usp_analysis *analysis, usp_query query, usp_answer *answer);

/* Analyses all code that the image's tables do not cover exactly. */
usp_status usp_derive_uncovered(usp_analysis *analysis, usp_error *error);

/* The bounds of the function that `address` is in, as far as the code tells. */
bool usp_derived_function(usp_analysis *analysis, uint64_t address, usp_range *function);

/* Whether a call to `target` can lead to the query's pc without a further call. Adds to
 * `exits`, which may be NULL. */
usp_reach usp_call_reaches(usp_analysis *analysis, uint64_t target, usp_query query,
                           usp_exits *exits);

/* Frees what has been derived, when the image goes. */
void usp_forget_analysis(usp_analysis *analysis);

/* In a forked child, abandons what another thread was deriving. */
static inline void usp_analysis_after_fork(usp_analysis *analysis) {
    if (!usp_mutex_reset(&analysis->lock))
        return;
    atomic_store(&analysis->derived, NULL);
    analysis->arena = (usp_arena){0};
}

#endif
