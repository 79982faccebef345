/* What each operating system supplies so that a process can walk itself. It also defines
 * usp_self_registers and usp_self_context_registers. */
#ifndef USP_TARGETS_SELF_H
#define USP_TARGETS_SELF_H

#include "arch/arch.h"
#include "space/space.h"

#include <unspool/self.h>

extern const usp_host usp_this_host;

/* Not 0, and differs among threads, also in its low bits. Async-signal-safe. */
uint64_t usp_host_thread(void);

typedef struct usp_host_frame {
    uint64_t pc, sp, fp;
    bool is_known;
} usp_host_frame;

/* Those three registers alone, of a signal's or an exception's context. Async-signal-safe. */
usp_host_frame usp_host_context_frame(const void *context);

/* Fills in the CPU, the system and the memory callbacks. */
void usp_host_describe(usp_space_options *options);

/* Adds the modules that are loaded now, without calling malloc. */
usp_status usp_host_start(usp_space *space, usp_error *error);

/* Runs once, after walks have become possible, so it may call malloc. */
void usp_host_started(void);

/* Whether this thread's last backtrace went to `pcs`, so that its libraries are still in use. */
bool usp_self_has_just_taken(void *const *pcs);

/* For the host to call in a forked child. */
void usp_self_after_fork(void);

#endif
