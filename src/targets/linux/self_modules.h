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

#endif
