/* Sampling on Linux: perf events, ptrace or the heap library, which all feed one machine. */
#ifndef USP_TARGETS_LINUX_SAMPLER_H
#define USP_TARGETS_LINUX_SAMPLER_H

#include "targets/linux/proc.h"
#include "targets/perf/deep_stacks.h"
#include "targets/perf/queue.h"
#include "targets/sampler.h"

typedef struct usp_linux_sampler {
    usp_sampler *common;
    usp_machine machine;
    usp_thread_ids family;  /* The process, and those of its descendants that were found. */
    usp_interner strangers; /* Processes that are known not to be among them. */
    USP_VECTOR(uint64_t) mapping_ends; /* From the last usp_report_mappings, in order. */
    uint64_t command_cpu_ns;           /* With its children, once it has exited. */
    char **environment;                /* The command's, if it is not ours. */
    bool is_first_gone;                /* The process that sampling began with has exited. */
    uint64_t counted_ns;               /* When its survivors were last counted, */
    unsigned empty_counts;             /* and how many times in a row there were none. */
} usp_linux_sampler;

/* Brings `family` up to date. False if there is no memory. */
bool usp_find_family(usp_linux_sampler *sampler);

/* Tells the machine what /proc says now. A process or thread that is gone is no failure. */
usp_status usp_report_mappings(usp_linux_sampler *sampler, uint32_t pid, uint32_t thread);
usp_status usp_report_thread(usp_linux_sampler *sampler, uint32_t pid, uint32_t thread);

bool usp_has_exited(uint32_t pid);

/* Whether the process has exited, or the caller has had enough. */
bool usp_sampling_is_over(usp_linux_sampler *sampler);

size_t usp_read_process(uint32_t pid, uint64_t address, void *buffer, size_t size);

extern const usp_watchpoints usp_perf_watchpoints;

typedef struct usp_perf_events usp_perf_events;

/* Opens events for the whole family; a command's start counting at its exec. The caller closes
 * `*events` even after a failure. */
usp_status usp_perf_events_open(usp_linux_sampler *sampler, usp_perf_events **events);
usp_status usp_perf_events_run(usp_perf_events *events);
void usp_perf_events_close(usp_perf_events *events);

usp_status usp_sample_by_ptrace(usp_linux_sampler *sampler);

typedef struct usp_heap_watch usp_heap_watch;

/* Sets the sampler's `environment`. The caller closes `*watch` even after a failure. */
usp_status usp_heap_watch_open(usp_linux_sampler *sampler, usp_heap_watch **watch);
usp_status usp_heap_watch_run(usp_heap_watch *watch);
void usp_heap_watch_close(usp_heap_watch *watch);

#endif
