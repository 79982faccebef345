/* What the samplers of all hosts share. */
#ifndef USP_TARGETS_SAMPLER_H
#define USP_TARGETS_SAMPLER_H

#include "base/error.h"

#include <unspool/sampler.h>

enum { USP_NS_PER_SECOND = 1000000000, USP_TICK_NS = USP_NS_PER_SECOND / 10 };

typedef struct usp_sampler {
    usp_sampler_options options;
    usp_sampler_status status;
    usp_error *error; /* Never NULL. */
    uint64_t period_ns;
    size_t stack_bytes;
    uint64_t start_ns, next_tick_ns;
    uint64_t period_end_ns, next_sample_ns; /* A sample falls anywhere in its period. */
    bool is_behind;  /* Set for each round that a thread wants the next to come early. */
    uint64_t cpu_ns; /* What the target has used. */
} usp_sampler;

/* Each host has one. */
usp_status usp_host_sample(usp_sampler *sampler);

/* Settles on a method, takes its defaults, and starts the clock. */
void usp_sampler_start(usp_sampler *sampler, usp_sampler_method method);

/* Calls `on_tick` if that is due. False if sampling is to end. */
bool usp_sampler_tick(usp_sampler *sampler);

/* Notes how much CPU time the target has used so far, and so how much no sample stands for. */
void usp_sampler_note_time(usp_sampler *sampler, uint64_t cpu_ns);

/* For a sampler that keeps its own time: how long to sleep from now. With 0 a sample is due, and
 * those that were missed since the last are counted as lost for each of `threads`. */
uint64_t usp_sampler_delay(usp_sampler *sampler, uint64_t threads);

#endif
