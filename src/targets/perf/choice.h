/* Which events of a perf.data make up its profile. */
#ifndef USP_TARGETS_PERF_CHOICE_H
#define USP_TARGETS_PERF_CHOICE_H

#include "base/alloc.h"
#include "base/error.h"
#include "targets/perf/event.h"

typedef struct usp_perf_event {
    usp_perf_layout layout;
    uint64_t samples; /* So far. */
    bool is_usable;   /* It has stack copies; or call chains, if no event has those. */
    bool is_read;
    /* How many of the events that are read count the same work as this one, in the program and in
     * the kernel. They share its weight. */
    uint32_t overlap[2];
} usp_perf_event;

typedef struct usp_perf_choice {
    USP_VECTOR(usp_perf_event) all;
    size_t chosen; /* The first that is read, counted from 1; 0 until that is settled. */
} usp_perf_choice;

/* Settles on the event that is `wanted`, from 1; or with 0, on the only thing that is measured. */
usp_status usp_choice_begin(usp_perf_choice *choice, size_t wanted, usp_error *error);

/* Where several things are measured, settles by the samples so far. */
void usp_choice_settle(usp_perf_choice *choice);

/* Whether an event that is not read has samples. */
bool usp_choice_left_out(const usp_perf_choice *choice);

bool usp_choice_sees_kernel(const usp_perf_choice *choice);

#endif
