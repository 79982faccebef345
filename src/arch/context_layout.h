/* Where a CPU's registers are in a CONTEXT, as Windows and the writers of minidumps lay it out. */
#ifndef USP_ARCH_CONTEXT_LAYOUT_H
#define USP_ARCH_CONTEXT_LAYOUT_H

#include "base/compiler.h"

/* The groups that a context's flags can say are valid. */
enum { USP_CONTEXT_CONTROL = 1, USP_CONTEXT_INTEGER = 2 };

/* The flags are the CPU's mark, between a byte of groups and bits that the kernel sets. */
#define USP_CONTEXT_MARK_BITS 0x03ffff00U

/* Registers that follow each other, both in our numbering and in the context. */
typedef struct usp_context_run {
    uint8_t first, count, group, stride;
    uint16_t offset;
} usp_context_run;

typedef struct usp_context_layout {
    const usp_context_run *runs; /* Ends with a count of 0. */
    uint32_t mark, mark_bits;
    uint16_t flags_offset;
    uint16_t least_size; /* Enough for the general registers. */
    uint16_t whole_size;
} usp_context_layout;

#endif
