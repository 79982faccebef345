/* Sampling unmodified programs, with their threads and children. */
#ifndef UNSPOOL_SAMPLER_H
#define UNSPOOL_SAMPLER_H

#include <unspool/samples.h>

typedef uint32_t usp_sampler_method;
enum {
    USP_SAMPLER_AUTO = 0,    /* Perf events where they are allowed, unless USP_SAMPLER_WALL. */
    USP_SAMPLER_PERF = 1,    /* Linux perf events with stack copies. */
    USP_SAMPLER_SUSPEND = 2, /* Stopping each running thread for a moment; ptrace on Linux. */
    /* Linux: every allocation of a `command`. A process's samples come when it ends; see `heap` in
       usp_sample. */
    USP_SAMPLER_HEAP = 3
};

enum {
    USP_SAMPLER_WALL = 1,    /* Sample blocked threads too. */
    USP_SAMPLER_CHILDREN = 2 /* Linux: go on until the children that outlive it have exited too. */
};

typedef struct usp_sampler_status {
    uint32_t size;
    usp_sampler_method method; /* The one in use. */
    uint64_t samples;
    uint64_t lost; /* To a full buffer, or to ticks that came while the sampler was busy. */
    uint64_t elapsed_ns;
    uint32_t pid;
    uint32_t has_exited; /* The command has; a process given by `pid` has no exit status. */
    int32_t exit_status; /* As a shell gives it: 128 and the signal for a killed command. */
    uint32_t reserved;
    uint64_t unseen_ns; /* CPU time that no sample stands for, lost or not. Known at the end. */
    usp_gaps gaps;
    uint32_t reserved2;
    const char *fallback;    /* Why USP_SAMPLER_AUTO has to suspend, as a static phrase; or NULL. */
    uint32_t survivors;      /* Linux: descendants that were still running when sampling ended. */
    uint32_t heap_processes; /* Those that loaded the heap library. An exec makes another. */
    uint32_t heap_unrecorded; /* Programs that those started, and that could not be recorded. */
    uint32_t reserved3;
} usp_sampler_status;

typedef struct usp_sampler_options {
    uint32_t size;
    uint32_t flags;
    usp_sampler_method method;
    uint32_t frequency;   /* A second, up to 100,000; 999 on perf events and else 99 by default. */
    uint32_t stack_bytes; /* The most to copy; by default 65,528 on perf events and else 8 MiB. */
    uint32_t pid;         /* The process to sample, unless there is a `command`. */
    /* A program to start, found on the PATH, and its arguments, ending with NULL. If sampling ends
     * first it runs on, as the caller's child. */
    const char *const *command;
    usp_sample_fn on_sample; /* Required. */
    /* Optional. Some runtimes name their code only as they exit; see usp_recorder_name. */
    usp_status (*on_name)(void *context, usp_module *module, uint64_t offset, const char *name,
                          usp_error *error);
    /* Optional. Called about ten times a second; anything but 0 ends the sampling. */
    int32_t (*on_tick)(void *context, const usp_sampler_status *status);
    void *context;
    /* As in usp_space_options. The context must outlive the samples' modules. */
    usp_provider_fn provider;
    void *provider_context;
    const char *heap_library; /* For USP_SAMPLER_HEAP: the path of libunspool-heap.so. */
    /* Optional. Told of a binary while its file is fresh, if its samples will only come later. */
    void (*on_module)(void *context, usp_module *module);
} usp_sampler_options;

/* Samples until the process exits or `on_tick` says so. Callbacks run on this thread, while no
 * thread of the target is stopped. With perf events, other threads empty the kernel's
 * buffers and read its names meanwhile. Weights are USP_UNIT_CPU_NS, or USP_UNIT_WALL_NS with
 * USP_SAMPLER_WALL, or USP_UNIT_BYTES with USP_SAMPLER_HEAP. `status` may be NULL, and is filled up
 * to its `size` even on failure. */
USP_API usp_status usp_sampler_run(const usp_sampler_options *options, usp_sampler_status *status,
                                   usp_error *error);

#endif
