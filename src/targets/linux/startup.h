/* Which of the loader's objects can never be unloaded. */
#ifndef USP_TARGETS_LINUX_STARTUP_H
#define USP_TARGETS_LINUX_STARTUP_H

#include "base/compiler.h"

/* How many of the objects that dl_iterate_phdr lists first were loaded with the program. It may
 * count too few, which only costs speed, but never too many. Does not call malloc. */
size_t usp_linux_count_startup_objects(void);

#endif
