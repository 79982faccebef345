/* Looking at a thread that is blocked, without waking it. A stop would end its system call, and not
 * every call goes on afterwards as if nothing had happened. */
#ifndef USP_TARGETS_LINUX_BLOCKED_H
#define USP_TARGETS_LINUX_BLOCKED_H

#include "arch/arch.h"

typedef struct usp_blocked_thread {
    uint32_t id;
    usp_registers registers;      /* Only the pc and sp. */
    char schedule[80], call[256]; /* What /proc said. */
} usp_blocked_thread;

/* False if the thread runs or is gone, or /proc does not tell. */
bool usp_look_at_blocked(uint32_t id, usp_blocked_thread *thread);

/* Whether it has not run since that look, so that what was copied of its stack is of one moment. */
bool usp_is_still_blocked(const usp_blocked_thread *thread);

/* Whether a stop is sure to go unnoticed, because the kernel resumes the call where it was. */
bool usp_can_stop_unnoticed(const usp_blocked_thread *thread);

/* Whether its call is there to wait, as poll with a timeout is. A stopped thread can be looked at
 * too, and shows the call that it is leaving. */
bool usp_is_in_waiting_call(const usp_blocked_thread *thread);

/* The kernel's, which a 32-bit build of ours need not share. */
usp_cpu usp_kernel_cpu(void);

/* Whether the thread is off the CPU and not waiting for one. */
bool usp_has_blocked(uint32_t thread);

#endif
