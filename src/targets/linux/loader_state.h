/* Telling in a few loads whether any library has been unloaded. */
#ifndef USP_TARGETS_LINUX_LOADER_STATE_H
#define USP_TARGETS_LINUX_LOADER_STATE_H

#include <stdint.h>

/* Once, before any walk. Does not call malloc. */
void usp_linux_find_loader_state(void);

/* As usp_host's `loader_state`. */
uint64_t usp_linux_loader_state(void);

#endif
