/* The tuned path of a bulk walk. Async-signal-safe. */
#ifndef USP_UNWIND_SPRINT_H
#define USP_UNWIND_SPRINT_H

#include "unwind/bulk.h"

/* The frame that was stored last, or skipped. */
typedef struct usp_sprint_start {
    usp_query query;
    const uint64_t *values; /* Its registers. The walker need not have them. */
    uint64_t known;
} usp_sprint_start;

/* Takes and stores as many steps as need no register but the sp and fp, and no rule that is not
 * cached. They are the steps that usp_step would take, but the other registers are dropped.
 *
 * True if that reached the outermost frame. Otherwise, if it took a step, the walker is at the last
 * frame and `has_dropped`. Only for walks that use the cache. */
bool usp_sprint(usp_bulk *walk, const usp_sprint_start *start);

#endif
