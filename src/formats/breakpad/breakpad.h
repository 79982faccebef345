/* Breakpad's .sym files. Addresses are relative to the module's base. */
#ifndef USP_FORMATS_BREAKPAD_BREAKPAD_H
#define USP_FORMATS_BREAKPAD_BREAKPAD_H

#include "formats/image.h"

bool usp_is_breakpad(usp_span start);

/* An image with the file's identity and its STACK records as tables. Names are not looked at. */
usp_status usp_breakpad_read_image(const usp_image_source *source, usp_arena *arena,
                                   usp_image *image, usp_error *error);

/* Where the FUNC, PUBLIC, FILE and INLINE_ORIGIN records are. Immutable, so threads may share it.
 * A function's lines and inlined calls are parsed only when an address falls in it. */
typedef struct usp_breakpad_names usp_breakpad_names;

/* `text` is the whole file, an image's `file`, and must outlive the index. NULL if out of memory.
 */
const usp_breakpad_names *usp_breakpad_index_names(usp_span text, usp_arena *arena);

/* Its spans are text in the file, not terminated, and empty when not known. */
typedef struct usp_breakpad_place {
    usp_span function;
    usp_span file;
    uint32_t line;
} usp_breakpad_place;

enum { USP_BREAKPAD_MAX_INLINED = 128 };

typedef struct usp_breakpad_symbol {
    uint64_t start;
    uint64_t size;     /* 0 for a PUBLIC record. */
    bool is_ambiguous; /* The linker folded several functions into this one. */
    /* With inlined calls, the file and line are those of the outermost call site. */
    usp_breakpad_place place;
    size_t inlined_count;
    usp_breakpad_place inlined[USP_BREAKPAD_MAX_INLINED]; /* Innermost first. */
} usp_breakpad_symbol;

/* The FUNC that holds `address`, or else the PUBLIC before it if no FUNC lies between. */
bool usp_breakpad_find_symbol(const usp_breakpad_names *names, uint64_t address,
                              usp_breakpad_symbol *symbol);

/* Visits every FUNC and then every PUBLIC, each kind in order of address. */
void usp_breakpad_each_symbol(const usp_breakpad_names *names,
                              void (*visit)(void *context, uint64_t start, uint64_t size,
                                            usp_span name, bool is_ambiguous),
                              void *context);

#endif
