/* Breakpad's .sym files. Addresses are relative to the module's base. */
#ifndef USP_FORMATS_BREAKPAD_BREAKPAD_H
#define USP_FORMATS_BREAKPAD_BREAKPAD_H

#include "formats/image.h"

bool usp_is_breakpad(usp_span start);

/* An image with the file's identity and its STACK records as tables. Names are not looked at. */
usp_status usp_breakpad_read_image(const usp_image_source *source, usp_arena *arena,
                                   usp_image *image, usp_error *error);

/* Where the FUNC, PUBLIC, FILE and INLINE_ORIGIN records are. For one thread at a time.
 * A function's lines and inlined calls are indexed when an address first falls in it. */
typedef struct usp_breakpad_names usp_breakpad_names;

/* `text` is the whole file, an image's `file`, and like the arena must outlive the index. NULL if
 * out of memory. */
usp_breakpad_names *usp_breakpad_index_names(usp_span text, usp_arena *arena);

/* Its spans are text in the file, not terminated, and empty when not known. */
typedef struct usp_breakpad_place {
    usp_span function;
    usp_span file;
    uint32_t line;
} usp_breakpad_place;

typedef struct usp_breakpad_chain {
    uint64_t start;
    uint64_t line_start; /* Of the record that gives the innermost line; else as `start`. */
    bool is_ambiguous;   /* The linker folded several functions into this one. */
    size_t count;
    usp_breakpad_place places[128]; /* The function, then each call inlined in the last. */
} usp_breakpad_chain;

/* The FUNC that holds `address`. */
bool usp_breakpad_find_function(usp_breakpad_names *names, uint64_t address,
                                usp_breakpad_chain *chain);

/* Visits every FUNC and then every PUBLIC, each kind in order of address. */
void usp_breakpad_each_symbol(const usp_breakpad_names *names,
                              void (*visit)(void *context, uint64_t start, uint64_t size,
                                            usp_span name, bool is_ambiguous),
                              void *context);

#endif
