/* Opening a binary that was named on the command line. */
#ifndef CLI_BINARY_H
#define CLI_BINARY_H

#include "command.h"

/* --cpu. */
extern const option binary_options[];

/* Reports its own failure, and then returns NULL. */
usp_module *open_binary(const char *path);

#endif
