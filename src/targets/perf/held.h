/* Samples that lack what only a stop can give, by thread. The stack of a stop, which is all of one
 * moment, stands for the thread's samples since its last one. Where no further stop comes, as when
 * the thread ends, it also stands for those just after it. The rest are delivered as they are. */
#ifndef USP_TARGETS_PERF_HELD_H
#define USP_TARGETS_PERF_HELD_H

#include "targets/perf/moment.h"

typedef struct usp_held_sample {
    usp_sample sample; /* Owns its frames. */
    usp_sampled_place place;
    size_t kernel_frames;
    bool is_in_call; /* A system call. */
} usp_held_sample;

typedef struct usp_held_thread {
    uint32_t pid, id;
    USP_VECTOR(usp_held_sample) samples; /* Oldest first. */
    usp_held_sample stop;                /* The last one, if it has frames. */
    usp_moment *moment;                  /* That stop's. */
    uint64_t sampled_ns;                 /* The time of its last sample. */
    uint64_t run_ns;                     /* Its CPU time since it last had a long rest. */
    uint64_t tried_ns;                   /* For whoever stops it. */
    bool was_lost; /* Its last stop led to an address that was not known to be code. */
} usp_held_thread;

typedef struct usp_held {
    usp_machine *machine;
    USP_VECTOR(usp_held_thread) threads;
    size_t count;    /* Of all samples. */
    uint64_t missed; /* Those outside system calls that no stop has stood for. */
    USP_VECTOR(usp_sample_frame) joined;
} usp_held;

/* Keeps the sample that the machine has just walked. NULL if there is no memory. */
usp_held_thread *usp_hold_sample(usp_held *held, const usp_sample *sample);

/* Walks a stop, and delivers the samples that it stands for. Takes the moment over. */
usp_status usp_settle_samples(usp_held *held, const usp_event *event,
                              const usp_registers *registers, usp_moment *moment, usp_error *error);

/* Delivers the samples of a thread that has ended, or with an `id` of 0 those of a process. */
usp_status usp_release_samples(usp_held *held, uint32_t pid, uint32_t id, usp_error *error);

/* Delivers all that were taken before `time`. */
usp_status usp_expire_samples(usp_held *held, uint64_t time, usp_error *error);

void usp_held_free(usp_held *held);

#endif
