/* Stacks that reach past the kernel's copy, in processes that still run.
 *
 * The rest can only be read later, when it may be that of other calls; even equal bytes before and
 * after a sample prove nothing. So a hardware watchpoint guards a return address at or before the
 * first that the copy lacks. While the thread has not touched it, that frame has neither returned
 * nor been made anew, and its callers are the same whenever they are read. */
#ifndef USP_TARGETS_PERF_DEEP_STACKS_H
#define USP_TARGETS_PERF_DEEP_STACKS_H

#include "targets/perf/machine.h"

typedef struct usp_watchpoints {
    int (*set)(uint32_t tid, uint64_t address, size_t size); /* A handle, or -1. */
    bool (*is_untouched)(int handle);                        /* Neither read nor written so far. */
    void (*remove)(int handle);
} usp_watchpoints;

/* NULL if there is no memory. */
struct usp_deep_stacks *usp_deep_stacks_create(const usp_watchpoints *watchpoints);
void usp_deep_stacks_destroy(struct usp_deep_stacks *stacks);

/* Walks a sample that was cut again, with the rest of its stack, if that is known. Reading it also
 * maps the untouched pages at which the kernel ends a copy. False if there is no memory. */
bool usp_continue_stack(usp_machine *machine, const usp_event *event,
                        const usp_registers *registers, usp_sample *sample);

/* Lets go of the threads whose samples are no longer cut. */
void usp_deep_stacks_expire(struct usp_deep_stacks *stacks);

#endif
