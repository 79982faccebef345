/* The known answer for a walk: each function notes its return address while it runs. */
#ifndef TESTS_FAULTS_SUBJECTS_TRACE_H
#define TESTS_FAULTS_SUBJECTS_TRACE_H

#include <stdbool.h>
#include <stddef.h>

#define KEEP __attribute__((noinline))

typedef struct trace {
    void *volatile callers[64]; /* Outermost first. */
    volatile size_t depth;
} trace;

#define TRACE_ENTER(own) \
    ((own)->callers[(own)->depth] = __builtin_return_address(0), (own)->depth++)
#define TRACE_LEAVE(own) ((own)->depth--)

/* What traced.c exports as `enter`. It calls `then` under two frames. */
typedef void (*traced_fn)(trace *own, void (*then)(void));

/* Whether the trace is exactly the outer end of a walk, but for its last `skipped` frames. */
static inline bool trace_matches(const trace *own, void *const *pcs, size_t count, size_t skipped) {
    for (size_t i = 0; i < own->depth; i++)
        if (count <= skipped + i || pcs[count - 1 - skipped - i] != own->callers[i])
            return false;
    return true;
}

#endif
