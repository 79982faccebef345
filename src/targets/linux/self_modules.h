/* The modules of this process, from the dynamic loader. */
#ifndef USP_TARGETS_LINUX_SELF_MODULES_H
#define USP_TARGETS_LINUX_SELF_MODULES_H

#include "unwind/space.h"

usp_status usp_linux_start_modules(usp_space *space, usp_error *error);

/* The handlers for pthread_atfork; the second is for parent and child alike. */
void usp_linux_modules_before_fork(void);
void usp_linux_modules_after_fork(void);

/* As in usp_host. */
bool usp_linux_find_loaded(uint64_t address, usp_loaded *loaded);
usp_status usp_linux_refresh(usp_error *error);

#endif
