#include "targets/linux/short_turns.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's sched_attr, which older C libraries lack. */
typedef struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
} scheduling;

void usp_want_short_turns(usp_turns *turns, bool wants) {
    enum { SHORTEST_NS = 100000 };
    scheduling own = {0};
    if (wants == turns->are_short)
        return;
    turns->are_short = wants;
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0 || own.policy != SCHED_OTHER)
        return;
    if (wants)
        turns->usual_ns = own.runtime;
    own.runtime = wants ? SHORTEST_NS : turns->usual_ns;
    syscall(SYS_sched_setattr, 0, &own, 0);
}
