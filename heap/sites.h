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
    usp_stack_table *table;
    uint32_t id; /* In `table`; 0 if that is full, or the stack is deeper than `pcs`. */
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

/* Fills in all but `pcs` and `depth`. Lock-free. */
void intern_stack(taken_stack *stack);

/* The rest is not thread-safe. */

bool sites_start(sites *self);

/* The offset of the calling thread's site, which may be new; 0 if there is no room. */
uint32_t site_of(sites *self, store *tally, unsigned heap, const taken_stack *stack);

#endif
