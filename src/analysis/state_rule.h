/* From what the function has done with its caller's registers, to the rule that undoes it. */
#ifndef USP_ANALYSIS_STATE_RULE_H
#define USP_ANALYSIS_STATE_RULE_H

#include "analysis/state.h"

/* False if the CFA or the return address cannot be located. */
bool usp_state_rule(const usp_convention *abi, const usp_state *state, usp_rule *rule);

/* CFA - reg, or INT32_MIN if that is not known exactly. */
int32_t usp_state_height(const usp_convention *abi, const usp_state *state, unsigned reg);

#endif
