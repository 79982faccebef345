/* Letting the stack decide, where the code alone cannot. */
#ifndef USP_UNWIND_SCAN_H
#define USP_UNWIND_SCAN_H

#include "unwind/apply.h"

/* Whether `value`, which is in the stack at `slot`, may be a return address there. */
bool usp_is_candidate(const usp_walker *walker, uint64_t slot, uint64_t value,
                      usp_return_site *site);

/* The last resort: proposes the best return address among the next words of the stack. `rule` is
 * where the proposal's rule is kept. */
bool usp_scan(usp_walker *walker, usp_rule *rule, usp_caller *caller);

/* For a proposal whose rule has USP_RULE_SEARCH: raises its sp bias to the best return address. */
void usp_choose_frame_size(usp_walker *walker, usp_caller *caller);

/* For a proposal whose rule keeps its CFA in the red zone, which a copy from the sp up lacks: sets
 * a stand-in if the stack holds one value that fits, and no other. OpenSSL's hashes keep a spare.
 */
bool usp_find_stand_in(usp_walker *walker, usp_caller *caller);

typedef enum usp_skip { USP_SKIPS_NOTHING, USP_MAY_SKIP, USP_SKIPS } usp_skip;

/* Whether the step to the frame record at `fp` would pass over a frame, as it does from a function
 * that keeps no record of its own. */
usp_skip usp_chain_skips(usp_walker *walker, uint64_t fp);

#endif
