/* Stopping all threads of another process for a moment. */
#ifndef USP_TARGETS_LINUX_TRACER_H
#define USP_TARGETS_LINUX_TRACER_H

#include "arch/arch.h"
#include "base/error.h"
#include "targets/cpu_account.h"

typedef struct usp_tracee {
    uint64_t id;
    bool is_stopped; /* False if it was spared, or missed the deadline. */
    bool is_spared;
    bool has_exited;
    int signal; /* One that it was about to receive, and must still get. */
} usp_tracee;

/* Runs while the process is stopped, and may use the functions below on stopped threads. */
typedef usp_status (*usp_stopped_fn)(void *context, usp_tracee *threads, size_t count,
                                     usp_error *error);

typedef struct usp_trace_request {
    uint32_t pid;
    uint32_t timeout_ms;
    usp_stopped_fn while_stopped;
    void *context;
    uint64_t pause_ns;       /* Out. */
    const uint32_t *threads; /* Those to stop; all of them if NULL. */
    size_t thread_count;
    bool (*spares)(uint32_t thread); /* Optional. Asked at the last moment before each stop. */
} usp_trace_request;

/* The process runs on afterwards, whatever happens, with its signals and job control as they were.
 */
usp_status usp_with_process_stopped(usp_trace_request *request, usp_error *error);

/* Stops a thread that was spared after all. */
void usp_tracee_stop(const usp_trace_request *request, usp_tracee *thread);

/* Lets a stopped thread run for `ns`, and stops it again unless it is then spared. */
void usp_tracee_run_on(const usp_trace_request *request, usp_tracee *thread, long ns);

/* What the thread was doing when it stopped. */
usp_activity usp_tracee_activity(uint32_t thread);

/* Where its thread-local storage is; 0 if that is not known. It need not be stopped. */
uint64_t usp_tracee_local_storage(uint32_t thread);

/* Of whichever CPU the thread runs as. False if it is gone. */
bool usp_tracee_registers(uint32_t thread, usp_registers *registers);

/* As in usp_space_options; 0 without pointer authentication. */
uint64_t usp_tracee_authentication_mask(uint32_t thread);

#endif
