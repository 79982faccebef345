/* Finding a module's files, and naming its addresses. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "command.h"

/* --search and its kin. */
extern const option name_options[];

/* Acts on the options, and points `target` at the finder. Reports its own failure. */
bool start_names(usp_target_options *target);
void finish_names(void);

#endif
