/* From the stack of an allocation to its site in the tally. */
#ifndef HEAP_SITES_H
#define HEAP_SITES_H

#include "address_map.h"
#include "store.h"

#include <unspool/unspool.h>

enum { USUAL_DEPTH = 256, MOST_THREADS = 1024 };

/* A stack as it is taken, before any lock. */
typedef struct taken_stack {
    void *pcs[USUAL_DEPTH];
    size_t depth;
    const void *context; /* Where it was taken from; NULL for the stack that we are on. */
    usp_stop stop;
    uint64_t hash; /* 0 if it cannot stand for the stack. */
} taken_stack;

/* Zero is empty. */
typedef struct sites {
    address_map known, modules;
    uint32_t threads[MOST_THREADS + 1]; /* Their offsets in the tally. */
    uint32_t thread_count, module_count;
    uint64_t number; /* Differs from that of the parent process. */
    struct scratch *scratch;
} sites;

/* Once in a process, and not again after a fork. */
bool start_stacks(void);

void hash_stack(const sites *self, taken_stack *stack);

/* Lock-free. It is inlined, so that there is one frame less to walk. */
static inline void take_stack(const sites *self, const void *context, taken_stack *stack) {
    stack->context = context;
    stack->depth = usp_backtrace_from(context, stack->pcs, USUAL_DEPTH, &stack->stop);
    hash_stack(self, stack);
}

/* Calls `unload`, after which the same addresses may be another library's. Thread-safe. */
int while_unloading(int (*unload)(void *library), void *library);

/* The rest is not thread-safe. */

bool sites_start(sites *self);

/* The offset of the calling thread's site, which may be new; 0 if there is no room. */
uint32_t site_of(sites *self, store *tally, unsigned heap, taken_stack *stack);

#endif
