#include "lock.h"

#include <time.h>

/* It counts short waits rather than time, in which the whole process may have been stopped. */
bool lock_await(timed_lock *self, size_t extra_ms) {
    enum { ROUND_MS = 10, ROUND_NS = ROUND_MS * 1000000, SECOND_NS = 1000000000 };
    size_t rounds = ((atomic_load(&self->stuck_turn) ? 2 * ROUND_MS : 1000) + extra_ms) / ROUND_MS;
    uint64_t turn = atomic_load(&self->turns);
    for (size_t round = 0; round < rounds && atomic_load(&self->stuck_turn) != turn + 1; round++) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += (limit.tv_nsec + ROUND_NS) / SECOND_NS;
        limit.tv_nsec = (limit.tv_nsec + ROUND_NS) % SECOND_NS;
        if (pthread_mutex_timedlock(&self->mutex, &limit) == 0)
            return true;
        round = turn == atomic_load(&self->turns) ? round : 0;
        turn = atomic_load(&self->turns);
    }
    atomic_store(&self->stuck_turn, turn + 1);
    return false;
}
