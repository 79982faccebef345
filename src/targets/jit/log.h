/* All the code that one process has generated, over time. */
#ifndef USP_TARGETS_JIT_LOG_H
#define USP_TARGETS_JIT_LOG_H

#include "base/intervals.h"
#include "targets/jit/jit.h"

typedef struct usp_jit_name {
    usp_interval range;
    uint64_t time;
    size_t order;
    const char *name;
} usp_jit_name;

/* Zero is empty. */
typedef struct usp_jit_log {
    const char *perf_map, *jitdump; /* Paths, or NULL. */
    usp_landmark perf_map_mark, jitdump_mark;
    usp_interner gdb_objects;
    USP_VECTOR(usp_jit_name) names;
    size_t indexed;
    USP_VECTOR(usp_jit_code) tables; /* What changes how a space walks, oldest first. */
    size_t placed;
    usp_arena arena;
} usp_jit_log;

/* What adds to the log. */
usp_jit_visitor usp_jit_log_visitor(usp_jit_log *jit_log);

/* Reads what the files have gained. They need not exist. False if there is no memory. */
bool usp_jit_log_read_files(usp_jit_log *jit_log);

/* Gives the space the tables of the code that was made up to `time`. */
bool usp_jit_log_place(usp_jit_log *jit_log, usp_space *space, uint64_t time);

/* The function that was at `address` at `time`, or NULL. */
const char *usp_jit_log_name(usp_jit_log *jit_log, uint64_t address, uint64_t time);

void usp_jit_log_free(usp_jit_log *jit_log);

#endif
