/* Names for kernel addresses, from the running kernel if it is the one that was recorded. */
#ifndef USP_TARGETS_PERF_KERNEL_H
#define USP_TARGETS_PERF_KERNEL_H

#include "base/alloc.h"
#include "formats/image.h"

#include <unspool/samples.h>

typedef struct usp_kernel_symbol {
    uint64_t address;
    const char *name; /* NULL where code ends. */
} usp_kernel_symbol;

/* Zero knows nothing. */
typedef struct usp_kernel {
    char build_id[USP_ID_CAPACITY]; /* As recorded, or empty. */
    /* A symbol and its address as recorded, since each boot moves the kernel. */
    char anchor[32];
    uint64_t anchor_address;
    uint64_t shift;
    bool is_loaded;
    const char *problem; /* Why there are no names. */
    USP_VECTOR(usp_kernel_symbol) symbols;
    usp_arena arena;
} usp_kernel;

void usp_kernel_load(usp_kernel *kernel);

/* NULL if it is not known. Loads the names unless that has been done. */
const char *usp_kernel_frame_name(usp_kernel *kernel, const usp_sample_frame *frame);
void usp_kernel_free(usp_kernel *kernel);

#endif
