/* Where the command looks for binaries and symbols. */
#ifndef CLI_SEARCH_H
#define CLI_SEARCH_H

#include "command.h"

/* --search and its kin. */
extern const option search_options[];

/* Acts on the options. Reports its own failure, and then returns NULL. */
usp_finder *start_search(void);
void finish_search(void);

/* Before start_search, for a command whose whole time would otherwise go to inflating. */
void keep_inflated_files(void);

bool wants_explanation(void);

/* Whether a search neither downloads nor explains, so that any thread may make one. */
bool searches_quietly(void);

#endif
