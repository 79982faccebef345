/* What held a range of numbers at a given time: images and methods at addresses, and processes and
 * threads at ids. It is made of a trace's mentions of them, which come in no order, and of which
 * any may be missing. */
#ifndef USP_TARGETS_ETL_TIMELINE_H
#define USP_TARGETS_ETL_TIMELINE_H

#include "base/alloc.h"
#include "base/dict.h"
#include "base/intervals.h"
#include "formats/etl/record.h"

typedef struct usp_mention {
    uint64_t time;
    uint64_t start, end;
    uint32_t owner; /* Ranges of different owners have nothing to do with each other. */
    usp_etl_phase phase;
    uintptr_t value;
} usp_mention;

/* The mentions of one range, in order of time. */
typedef struct usp_history {
    usp_interval range;
    uint32_t first, count;
} usp_history;

/* Zero is empty. Push to `mentions`, then seal. */
typedef struct usp_timeline {
    USP_VECTOR(usp_mention) mentions;
    USP_VECTOR(usp_history) histories; /* By owner. */
    USP_VECTOR(size_t) bounds;         /* Where each owner's begin, and the last one's end. */
    usp_dict owners;                   /* Indexes in `bounds`, plus 1. */
} usp_timeline;

/* False if there is no memory. */
bool usp_timeline_seal(usp_timeline *timeline);
void usp_timeline_free(usp_timeline *timeline);

/* A moment, and the period around it whose mentions count. */
typedef struct usp_moment {
    uint64_t time;
    uint64_t since, until;
} usp_moment;

static inline usp_moment usp_moment_at(uint64_t time) {
    return (usp_moment){time, 0, UINT64_MAX};
}

/* The last mention before the moment, unless that was an end; or else the first after it, unless
 * that was a beginning; or NULL. */
const usp_mention *usp_timeline_find(const usp_timeline *timeline, uint32_t owner, uint64_t number,
                                     usp_moment moment);

/* For a timeline of ids, all of owner 0: every mention of one, in order of time. */
const usp_mention *usp_timeline_history(const usp_timeline *timeline, uint64_t id, size_t *count);

#endif
