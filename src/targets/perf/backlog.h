/* The kernel takes tens of milliseconds to list its names. If the embedder lends a thread for that,
 * samples go on being walked and wait here, in order, until their kernel frames can be named. */
#ifndef USP_TARGETS_PERF_BACKLOG_H
#define USP_TARGETS_PERF_BACKLOG_H

#include "targets/perf/machine.h"

typedef struct usp_backlog {
    const usp_read_options *options;
    usp_machine *machine;
    usp_status (*on_name)(void *, usp_module *, uint64_t, const char *,
                          usp_error *); /* The sink's. */
    bool is_waiting;
    /* The task's own until `is_done`. */
    usp_kernel kernel;
    bool ran_short;
    atomic_bool is_done;

    USP_VECTOR(usp_sample) samples; /* Each holds a reference to the module of each frame. */
    usp_arena arena;                /* Their frames and names. */
    size_t bytes;
} usp_backlog;

/* Takes the machine's samples from now on, and passes them to `options->on_sample`. */
void usp_backlog_init(usp_backlog *backlog, usp_machine *machine, const usp_read_options *options);

/* Delivers what is held if the task has ended. */
usp_status usp_backlog_poll(usp_backlog *backlog, usp_error *error);

/* Waits for the task, delivers what is held and frees it. Returns `status`, or the failure of that
 * if it is USP_OK. */
usp_status usp_backlog_finish(usp_backlog *backlog, usp_status status, usp_error *error);

#endif
