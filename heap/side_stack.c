#include "side_stack.h"

#include "address_map.h"

#include <unspool/self.h>

#include <sched.h>

enum { NEEDED = 24 << 10, SIDE_SIZE = 128 << 10 };

bool has_room(void) {
    static _Thread_local uintptr_t lowest = UINTPTR_MAX, highest;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (here >= lowest && here <= highest)
        return true;
    if (!usp_self_has_stack_room(NEEDED))
        return false;
    lowest = here < lowest ? here : lowest;
    highest = here > highest ? here : highest;
    return true;
}

#ifdef __GLIBC__

struct side_memory {
    char bytes[SIDE_SIZE];
    ucontext_t own, caller;
};

static _Thread_local side_stack *starting;

static void serve(void) {
    side_stack *self = starting;
    for (;;) {
        self->work(self->argument, &self->memory->caller);
        swapcontext(&self->memory->own, &self->memory->caller);
    }
}

/* A collector that stops threads with a signal would take this stack for the thread's, and scan
 * from here to its base. */
static bool prepare(side_stack *self) {
    if (!(self->memory = private_pages(sizeof *self->memory)))
        return false;
    ucontext_t *own = &self->memory->own;
    getcontext(own);
    own->uc_stack = (stack_t){.ss_sp = self->memory->bytes, .ss_size = SIDE_SIZE};
    fill_held_signals(&own->uc_sigmask);
    makecontext(own, serve, 0);
    starting = self;
    return true;
}

void work_aside(side_stacks *stacks, side_work *work, void *argument) {
    side_stack *self =
        &stacks->each[(unsigned)sched_getcpu() % (sizeof stacks->each / sizeof *stacks->each)];
    pthread_mutex_lock(&self->lock);
    self->work = work;
    self->argument = argument;
    if (self->memory || prepare(self))
        swapcontext(&self->memory->caller, &self->memory->own);
    else
        work(argument, NULL);
    pthread_mutex_unlock(&self->lock);
}

#else /* musl has no swapcontext. */

void work_aside(side_stacks *stacks, side_work *work, void *argument) {
    (void)stacks;
    work(argument, NULL);
}

#endif
