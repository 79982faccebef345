/* Copying a recording's binaries into the cache, so that it can be named after a rebuild. */
#ifndef CLI_KEEP_H
#define CLI_KEEP_H

#include "command.h"

/* Cheap for a module that it has seen before. `module` may be NULL. */
void keep_module(void *finder, usp_module *module);

/* Copies the large files, which would have held up the sampling, and reports any failure. */
void finish_keeping(usp_finder *finder);

#endif
