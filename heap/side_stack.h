/* Taking a stack needs a few KiB, which a coroutine or a nearly full thread may not have. */
#ifndef HEAP_SIDE_STACK_H
#define HEAP_SIDE_STACK_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* `context` is the state of the caller, which is on another stack. */
typedef void side_work(void *argument, const void *context);

typedef struct side_stack {
    pthread_mutex_t lock;
    struct side_memory *memory;
    side_work *work;
    void *argument;
} side_stack;

/* Zero is empty. A thread takes that of its processor. */
typedef struct side_stacks {
    side_stack each[16];
} side_stacks;

/* The signals to hold back while a call is counted: all but a sandbox's, which cannot wait. */
static inline void fill_held_signals(sigset_t *set) {
    sigfillset(set);
    sigdelset(set, SIGSYS);
}

/* Whether work can be done where the caller is. */
bool has_room(void);

/* Does the work on a side stack, with signals blocked. Where none can be had, it does it here,
 * without a context. */
void work_aside(side_stacks *stacks, side_work *work, void *argument);

#endif
