/* 64-bit Mach-O images, thin or universal, and the debug files inside dSYM bundles. Addresses are
 * those the image was linked for, and strings live as long as it does. */
#ifndef USP_FORMATS_MACHO_MACHO_H
#define USP_FORMATS_MACHO_MACHO_H

#include "formats/image.h"

typedef struct usp_macho_section {
    char segment[17];
    char name[17]; /* Cut to 16 letters by the format, as in "__debug_str_offs". */
    uint64_t address;
    uint64_t size;
    usp_span stored; /* Empty for the code of a dSYM. */
    uint32_t flags;
    uint32_t first_indirect; /* For stubs and pointers: an index into `indirect_symbols`. */
    uint32_t stub_size;
    bool is_code;
} usp_macho_section;

typedef struct usp_macho {
    usp_macho_section *sections; /* In the header's order: symbols number them from 1. */
    size_t section_count;
    usp_span symbols; /* An array of nlist_64. */
    usp_span strings;
    usp_span indirect_symbols;
    usp_span function_starts;
    bool is_dsym;
} usp_macho;

bool usp_is_macho(usp_span start);
usp_status usp_macho_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                                usp_error *error);

/* The slice of a universal binary at `index`, as it is stored. Empty past the last, and for any
 * other file. */
usp_span usp_macho_slice(usp_span file, size_t index);

/* The container of an image of USP_FORMAT_MACHO that has segments. */
static inline const usp_macho *usp_image_macho(const usp_image *image) {
    return image->details;
}

/* NULL if there is none. */
const usp_macho_section *usp_macho_section_named(const usp_macho *macho, const char *name);

typedef struct usp_macho_symbol {
    uint64_t address;
    const char *name; /* Without the underscore that the compiler adds. */
    bool is_code;
    bool is_global;
} usp_macho_symbol;

/* Visits the symbols that the image defines, without debugger entries and labels. */
void usp_macho_each_symbol(const usp_image *image,
                           void (*visit)(void *context, const usp_macho_symbol *symbol),
                           void *context);

/* Visits each stub, with the name of the function that it jumps to. */
void usp_macho_each_stub(const usp_image *image,
                         void (*visit)(void *context, usp_range stub, const char *name),
                         void *context);

/* Visits the addresses in LC_FUNCTION_STARTS, which survives stripping. They have no names. */
void usp_macho_each_start(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context);

/* The image's `each_function`: function starts, then symbols and stubs. */
void usp_macho_each_function(const usp_image *image,
                             void (*visit)(void *context, uint64_t address, const char *name),
                             void *context);
const char *usp_macho_import_at(const usp_image *image, uint64_t slot);

/* Adds the rules of the stubs that the linker writes, which no table covers. */
void usp_macho_add_stubs(usp_image *image);

/* Adds __unwind_info, and the __eh_frame that it points into, as tables. False if out of memory. */
bool usp_macho_add_tables(usp_image *image, usp_arena *arena);

#endif
