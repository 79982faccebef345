/* The libraries that this process's stacks have run through, kept after they are unloaded.
 *
 * A stack is often named long after it was taken, and a signal handler cannot bring the space's
 * list up to date. So each build that is met at an address gets a module of its own, which holds
 * only its identity and is never freed. Lock-free and async-signal-safe. */
#ifndef USP_TARGETS_LINUX_SELF_LIBRARIES_H
#define USP_TARGETS_LINUX_SELF_LIBRARIES_H

#include "space/host.h"

/* As in usp_host. */
usp_module *usp_linux_find_library(uint64_t address, const usp_module *listed, bool is_on_stack);

#endif
