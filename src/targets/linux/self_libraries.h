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

/* What was known when a library without a build id was first met. */
typedef struct usp_sighting {
    uint32_t unloads;  /* As from usp_linux_known_unloads. */
    bool was_replaced; /* Its path has led to another file, which may be the one that is mapped. */
} usp_sighting;

/* NULL unless usp_linux_find_library made the module. */
const usp_sighting *usp_linux_sighting_of(const usp_module *module);

#endif
