/* Reading this process's memory with no system call that a sandbox is likely to forbid. All
 * async-signal-safe; errno is kept. */
#ifndef USP_TARGETS_LINUX_SELF_MEMORY_H
#define USP_TARGETS_LINUX_SELF_MEMORY_H

#include "space/host.h"

#include <unspool/memory.h>

void usp_linux_start_memory(void);

/* The handlers for pthread_atfork. */
void usp_linux_memory_before_fork(void);
void usp_linux_memory_after_fork(void);

bool usp_linux_is_readable(uint64_t address);

/* Whether the aligned word at `address` has this value. It cannot fault, even in a race. */
bool usp_linux_holds(uint64_t address, uint32_t value);

/* The space's callbacks, and the host's. */
size_t usp_linux_read(void *context, uint64_t address, void *buffer, size_t size);
usp_protection usp_linux_protection(void *context, uint64_t address);
void usp_linux_open_stack(uint64_t sp, bool is_own_frame, usp_stack *stack);
bool usp_linux_grow_stack(usp_stack *stack, uint64_t end);

#endif
