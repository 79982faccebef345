/* Letting the stack decide, where the code alone cannot. */
#ifndef USP_UNWIND_SCAN_H
#define USP_UNWIND_SCAN_H

#include "unwind/validate.h"

/* For a rule with USP_RULE_SEARCH: the sp bias, from `least` up, with the best return address. */
uint64_t usp_choose_frame_size(usp_walker *walker, const usp_rule *rule, uint64_t least);

/* For a rule that keeps its CFA in the red zone, which a copy from the sp up lacks: moves on if the
 * stack holds one value that fits, and no other. OpenSSL's hashes keep a spare. */
bool usp_step_without_red_zone(usp_walker *walker, const usp_rule *rule);

/* The last resort: moves to the best return address among the next words of the stack. */
bool usp_scan(usp_walker *walker);

#endif
