/* Version 3 of x86-64's UNWIND_INFO, from Microsoft's preview. Unlike the others it describes each
 * epilogue, and the instructions of APX. Async-signal-safe. */
#ifndef USP_FORMATS_PE_UNWIND_V3_H
#define USP_FORMATS_PE_UNWIND_V3_H

#include "arch/rule.h"

typedef struct usp_unwind_v3 {
    uint32_t header;
    usp_span payload;
    uint32_t size; /* Of the fragment's code. */
} usp_unwind_v3;

/* Undoes, in `rule`, what is in effect `offset` bytes into the fragment, or with UINT32_MAX in its
 * body. Sets `*leaves` in an epilogue that takes down a parent's frame too. Returns what is wrong,
 * or NULL. */
const char *usp_unwind_v3_undo(const usp_unwind_v3 *info, uint32_t offset, usp_rule *rule,
                               bool *leaves);

#endif
