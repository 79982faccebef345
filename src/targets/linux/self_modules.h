/* The modules of this process, from the dynamic loader. */
#ifndef USP_TARGETS_LINUX_SELF_MODULES_H
#define USP_TARGETS_LINUX_SELF_MODULES_H

#include "space/space.h"

usp_status usp_linux_start_modules(usp_space *space, usp_error *error);

/* The handlers for pthread_atfork; the second is for parent and child alike. */
void usp_linux_modules_before_fork(void);
void usp_linux_modules_after_fork(void);

/* As in usp_host. */
usp_status usp_linux_refresh(usp_error *error);

/* Calls `run` while no library can be unmapped. */
void usp_linux_with_loader_locked(void (*run)(void *context), void *context);

/* How many libraries the loader had unloaded at the last refresh. Async-signal-safe. */
uint32_t usp_linux_known_unloads(void);

/* How many it has by now. The caller holds the loader's lock. */
uint32_t usp_linux_count_unloads(void);

#endif
