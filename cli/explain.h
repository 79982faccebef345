/* --explain: telling of each place that the finder tries. */
#ifndef CLI_EXPLAIN_H
#define CLI_EXPLAIN_H

#include <unspool/finder.h>

/* A usp_attempt_fn that writes to standard error, and remembers. */
void explain_attempt(void *context, const usp_module_info *module, const usp_attempt *attempt);

/* Adds to a module's JSON the places that were tried for it since forget_attempts. */
void print_attempts_json(const usp_module_info *module);
void forget_attempts(void);

#endif
