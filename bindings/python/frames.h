/* Walks and names many frames in one call, since crossing from Python costs more than a step. */
#ifndef UNSPOOL_PYTHON_FRAMES_H
#define UNSPOOL_PYTHON_FRAMES_H

#include <unspool/unspool.h>

/* Frames as unspool/_frames.py reads them. All that is the same wherever a module is loaded goes
 * into `text`, so that Python need parse it only once. Each field there ends with a zero byte and
 * is never empty, and one more zero byte ends a frame:
 *
 *     "trust flags offset" "=module", then for each symbol "start line column flags" and
 *     "=function" "=raw name" "=file". Without a module, a frame is "trust flags". */
typedef struct frame_run {
    uint64_t pcs[64];
    uint64_t sps[64];
    uint32_t has_ended;
    uint32_t has_failed; /* Memory ran out. */
    char *text;
    size_t size;
    size_t capacity;
} frame_run;

/* Fills `run`, which is zeroed or used, with up to `count` frames from the cursor's own, and
 * leaves the cursor on the next. `symbolizer` may be NULL. */
void frame_run_fill(frame_run *run, usp_cursor *cursor, usp_space *space,
                    usp_symbolizer *symbolizer, size_t count);

void frame_run_free(frame_run *run);

#endif
