/* Pages, locks and time, the same on every host. */
#ifndef USP_BASE_OS_H
#define USP_BASE_OS_H

#include "base/bytes.h"

#include <stdatomic.h>

/* Zeroed pages that cost nothing until touched. NULL on failure. Never calls malloc. */
void *usp_pages_alloc(size_t size);
/* The same for a region of which most may never be touched. */
void *usp_sparse_pages_alloc(size_t size);
void usp_pages_free(void *pages, size_t size);

/* Zero is unlocked, and there is nothing to destroy. Not recursive. */
typedef struct usp_mutex {
    _Alignas(void *) _Atomic uint32_t state[2];
} usp_mutex;

void usp_mutex_lock(usp_mutex *mutex);
void usp_mutex_unlock(usp_mutex *mutex);

/* For a forked child: unlocks it, and tells whether a thread that is now gone held it. */
static inline bool usp_mutex_reset(usp_mutex *mutex) {
    return atomic_exchange(mutex->state, 0) != 0;
}

/* Differs among live threads. Async-signal-safe. */
uintptr_t usp_thread_handle(void);

/* The file of the vDSO that this process has, or an empty span. */
usp_span usp_own_vdso(void);

/* A monotonic clock. */
uint64_t usp_now_ns(void);

/* Lets other threads run, for longer as `attempt` counts up from 0. */
void usp_back_off(unsigned attempt);

#endif
