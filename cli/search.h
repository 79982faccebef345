/* Where the command looks for binaries and symbols. */
#ifndef CLI_SEARCH_H
#define CLI_SEARCH_H

#include "command.h"

/* --search and its kin. */
extern const option search_options[];

/* Acts on the options. Reports its own failure, and then returns NULL. */
usp_finder *start_search(void);
void finish_search(void);

bool wants_explanation(void);

#endif
