/* A lock that can be given up on. A signal's handler can hold a thread up while that has the lock,
 * as when a collector stops the world, and waiting for it might then never end. */
#ifndef HEAP_LOCK_H
#define HEAP_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero is free. */
typedef struct timed_lock {
    pthread_mutex_t mutex;
    _Atomic uint64_t turns;      /* How often it has been released. */
    _Atomic uint64_t stuck_turn; /* One more than that, when a thread last gave up; or 0. */
} timed_lock;

/* False if it stands still for a second, plus the `extra_ms` that a holder's work may take. Once
 * that has happened, the sums are no longer exact, and the second is not waited for again. */
bool lock_await(timed_lock *self, size_t extra_ms);

static inline bool lock_try(timed_lock *self) {
    return pthread_mutex_trylock(&self->mutex) == 0;
}

static inline void lock_release(timed_lock *self) {
    uint64_t turn = atomic_load_explicit(&self->turns, memory_order_relaxed);
    atomic_store_explicit(&self->turns, turn + 1, memory_order_relaxed);
    pthread_mutex_unlock(&self->mutex);
}

#endif
