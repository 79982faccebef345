/* The bulk walk: addresses only, as fast as they can be had. */
#ifndef USP_UNWIND_BULK_H
#define USP_UNWIND_BULK_H

#include "unwind/walker.h"

typedef struct usp_bulk_output {
    void *pcs;
    size_t capacity;
    bool as_pointers; /* `pcs` holds this host's pointers rather than 64-bit numbers. */
    bool skips_first; /* The registers are those of the library's own frame. */
} usp_bulk_output;

/* As usp_walk, with options that are complete. */
size_t usp_walk_bulk(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, const usp_bulk_output *output,
                     usp_stop *stop);

#endif
