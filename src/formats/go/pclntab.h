/* The table that the Go linker writes for the runtime's own tracebacks, as of Go 1.18. Stripping
 * leaves it. Addresses are the image's own. All of it is async-signal-safe. */
#ifndef USP_FORMATS_GO_PCLNTAB_H
#define USP_FORMATS_GO_PCLNTAB_H

#include "formats/image.h"

typedef struct usp_go_table {
    const usp_image *image;
    usp_span names, units, files, values, functions; /* All still to be loaded. */
    uint32_t function_count;
    uint8_t quantum;     /* Addresses in `values` count in units of this many bytes. */
    bool has_start_line; /* Since Go 1.20, which also shortened the records of inlined calls. */
    uint64_t text;
    uint64_t function_data; /* What the offsets of a function's data add to. */
    usp_range bss;
    const struct usp_go_cpu *cpu; /* May be NULL. */
    uint16_t current_goroutine; /* Where a thread's struct points to it; 0 if that is not known. */
    uint8_t switch_code[96]; /* The expressions of the rules that cross to a goroutine's stack. */
} usp_go_table;

enum { USP_GO_TOP_FRAME = 1, USP_GO_WRITES_SP = 2, USP_GO_ASSEMBLY = 4 };

typedef struct usp_go_function {
    usp_range code; /* With the padding after it. */
    usp_span record;
    uint8_t flags;
} usp_go_function;

typedef struct usp_go_place {
    const char *function; /* Either may be NULL. */
    const char *file;
    uint32_t line;
} usp_go_place;

extern const usp_front_end usp_go_front_end;

/* Makes this the first table of an image that Go has built. False if out of memory. */
bool usp_go_add_table(usp_image *image, const usp_image_source *source, usp_arena *arena);

/* NULL for any other image. */
static inline const usp_go_table *usp_go_table_of(const usp_image *image) {
    return image->table_count && image->tables[0].front_end == &usp_go_front_end
               ? image->tables[0].data
               : NULL;
}

/* Reads the header at `address`. The caller sets what only the module's data tells. */
bool usp_go_read_header(const usp_image *image, uint64_t address, usp_go_table *table);

/* The index of the first function that ends after `address`, or the count. */
uint32_t usp_go_index_from(const usp_go_table *table, uint64_t address);
bool usp_go_function_at(const usp_go_table *table, uint32_t index, usp_go_function *function);
bool usp_go_find(const usp_go_table *table, uint64_t address, usp_go_function *function);

/* Empty if it cannot be read. */
const char *usp_go_name(const usp_go_table *table, const usp_go_function *function);

/* How far the sp has moved since the function's entry, and over which addresses. False in padding,
 * and in C code that the Go linker has placed. */
bool usp_go_frame_size(const usp_go_table *table, const usp_go_function *function, uint64_t address,
                       int32_t *size, usp_range *row);

/* Where its last instruction ends. */
uint64_t usp_go_code_end(const usp_go_table *table, const usp_go_function *function);

/* Stores the calls that are inlined at `address`, innermost first, and last the function. Returns
 * how many. Of too deep a chain, the calls that are furthest out are missing. */
size_t usp_go_places(const usp_go_table *table, const usp_go_function *function, uint64_t address,
                     usp_go_place *places, size_t capacity);

#endif
