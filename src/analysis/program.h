/* An image's code, as the analyser sees it: instructions, and the landmarks among them.
 * Addresses are offsets from the image's base. One thread at a time. */
#ifndef USP_ANALYSIS_PROGRAM_H
#define USP_ANALYSIS_PROGRAM_H

#include "analysis/state.h"
#include "base/alloc.h"
#include "base/dict.h"
#include "formats/image.h"

/* The code from one known function start up to the next. Functions that are only called through
 * pointers, and the cold parts of others, lie inside. */
typedef struct usp_stretch {
    uint32_t start;
    uint32_t end;
    bool starts_function;
} usp_stretch;

/* How many calls deep a callee is looked into. */
enum { USP_CALLEE_DEPTHS = 4 };

typedef struct usp_program {
    const usp_image *image;
    const usp_lifter *lifter;
    void *decoder;
    usp_convention abi;
    /* Each is target << 32 | source, in order. A source of 0 is the image's own word. */
    USP_VECTOR(uint64_t) calls, jumps;
    usp_dict verdicts;                            /* On whether a call's target is really one. */
    usp_dict callees[USP_CALLEE_DEPTHS], imports; /* See callee.c. */
    usp_dict censuses;                            /* See no_return.c. */
    struct usp_recent_instruction
        *recent;         /* A callee is decoded for its caller, and again later. */
    uint32_t *recent_at; /* By address, places in that ring. */
    size_t recent_count, lifted;
    bool is_out_of_memory;
} usp_program;

/* False if out of memory. Close it either way. */
bool usp_program_open(usp_program *program, const usp_image *image);
void usp_program_close(usp_program *program);

/* The bytes from `address` to the end of its segment, if that is code. */
usp_span usp_program_code(const usp_program *program, uint32_t address);

/* All the code of a segment; empty for data. */
usp_stretch usp_program_segment(const usp_program *program, const usp_segment *segment);

/* Valid until the next call that lifts. */
const usp_instruction *usp_program_lift(usp_program *program, uint32_t address);

/* The first address from `address` on that is not padding, within a cache line or so. */
uint32_t usp_program_skip_padding(usp_program *program, uint32_t address);

bool usp_program_starts_function(usp_program *program, uint32_t address);

/* False if `address` is not code. */
bool usp_program_stretch(usp_program *program, uint32_t address, usp_stretch *stretch);

/* The sources of the long jumps or the calls to `address`, in the low halves of `*count` words. */
const uint64_t *usp_program_jumps_to(const usp_program *program, uint32_t address, size_t *count);
const uint64_t *usp_program_calls_to(const usp_program *program, uint32_t address, size_t *count);

#endif
