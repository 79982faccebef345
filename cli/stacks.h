/* Walking every thread of a target and printing the result, for `dump` and `pid`. */
#ifndef CLI_STACKS_H
#define CLI_STACKS_H

#include "command.h"

extern const option stack_options[];

/* False, and the output says why, if a file failed meanwhile. */
bool print_target(const char *source, const usp_target *target);

/* For a source that could not be opened. */
void print_failure(const char *source, const usp_error *error);

#endif
