/* Stopping all threads of another process for a moment. */
#ifndef USP_TARGETS_LINUX_TRACER_H
#define USP_TARGETS_LINUX_TRACER_H

#include "arch/arch.h"
#include "base/error.h"

typedef struct usp_tracee {
    uint64_t id;
    bool is_stopped; /* False if it missed the deadline. */
    bool has_exited;
    int signal; /* One that it was about to receive, and must still get. */
} usp_tracee;

/* Runs while the process is stopped, and may use the functions below on stopped threads. */
typedef usp_status (*usp_stopped_fn)(void *context, const usp_tracee *threads, size_t count,
                                     usp_error *error);

typedef struct usp_trace_request {
    uint32_t pid;
    uint32_t timeout_ms;
    usp_stopped_fn while_stopped;
    void *context;
    uint64_t pause_ns;       /* Out. */
    const uint32_t *threads; /* Those to stop; all of them if NULL. */
    size_t thread_count;
} usp_trace_request;

/* The process runs on afterwards, whatever happens, with its signals and job control as they were.
 */
usp_status usp_with_process_stopped(usp_trace_request *request, usp_error *error);

/* Of whichever CPU the thread runs as. False if it is gone. */
bool usp_tracee_registers(uint32_t thread, usp_registers *registers);

/* As in usp_space_options; 0 without pointer authentication. */
uint64_t usp_tracee_authentication_mask(uint32_t thread);

#endif
