/* While a process is still being read, another thread loads what its names will need. */
#ifndef CLI_NAMES_AHEAD_H
#define CLI_NAMES_AHEAD_H

#include <unspool/unspool.h>

/* An on_likely_frame whose context is the symbolizer. */
void name_ahead(void *symbolizer, usp_module *module, uint64_t address);

/* Once the process has been read: does the part that is left to this thread. */
void name_the_rest_ahead(usp_symbolizer *symbolizer);

/* Returns once that thread no longer uses the symbolizer. */
void stop_naming_ahead(void);

#endif
