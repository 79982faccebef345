/* Choosing among return addresses into modules whose code is not at hand. */
#ifndef USP_UNWIND_MISSING_CODE_H
#define USP_UNWIND_MISSING_CODE_H

#include "base/compiler.h"

/* The candidates between a frame's sp and the next caller that is known, nearest first. */
typedef struct usp_unseen_frames {
    uint64_t pc;    /* The frame's. */
    uint64_t entry; /* Of the function that the known caller called, or 0. */
    uint32_t words; /* Up to that caller. */
    uint32_t count;
    struct usp_unseen_frame {
        uint64_t pc;
        uint32_t word; /* From the sp. */
    } each[16];
} usp_unseen_frames;

/* Takes the next candidate. False once no later one can matter. */
bool usp_unseen_add(usp_unseen_frames *frames, uint64_t pc, uint32_t word);

/* The one that is the frame's caller, or NULL if none is likely enough. */
const struct usp_unseen_frame *usp_unseen_choose(const usp_unseen_frames *frames);

#endif
