/* Arrays of RUNTIME_FUNCTION: an image's .pdata, or the table that a JIT registers. */
#ifndef USP_FORMATS_PE_FUNCTION_TABLE_H
#define USP_FORMATS_PE_FUNCTION_TABLE_H

#include "formats/image.h"

typedef struct usp_function_table {
    usp_span entries; /* In order of address. */
    uint64_t base;    /* What they are relative to. */
    bool is_cut;      /* Later entries exist but could not be read. */
} usp_function_table;

/* Adds the table to an x86-64 or arm64 image, whose segments must hold the unwind data and should
 * hold the code. False if out of memory. */
bool usp_function_table_add(usp_image *image, usp_arena *arena, const usp_function_table *table);

/* Target memory. Both return how many of the leading bytes can be read, and `read` copies them. */
typedef struct usp_function_table_memory {
    size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
    uint64_t (*readable)(void *context, uint64_t address, uint64_t size);
    void *context;
} usp_function_table_memory;

/* Makes `image`, which has only its `arch`, `base` and `size`, the image of a JIT's table: copies
 * the entries, in any order, and the code and unwind data that they point to. */
usp_status usp_function_table_copy(usp_image *image, usp_arena *arena,
                                   const usp_function_table *table,
                                   usp_function_table_memory memory, usp_error *error);

/* 12 for x86-64, 8 for arm64, and 0 for a CPU without such tables. */
size_t usp_function_entry_size(usp_cpu cpu);

#endif
