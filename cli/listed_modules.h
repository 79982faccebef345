/* The lists of modules in a pasted report, which give the ids that its frames lack. */
#ifndef CLI_LISTED_MODULES_H
#define CLI_LISTED_MODULES_H

#include "command.h"

/* Learns from any line. True if it is an entry of a list. */
bool read_module_list(const char *line);

/* Adds the id and path of the frame's module. False if the list shows that it cannot be told. */
bool complete_from_list(usp_pasted_frame *frame);

void forget_module_list(void);

/* What follows the last slash or backslash. */
const char *name_in_path(const char *path);

#endif
