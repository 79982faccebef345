/* PE32 and PE32+ images, as a file or as mapped in a target. Addresses here are RVAs, and strings
 * live as long as the image. */
#ifndef USP_FORMATS_PE_PE_H
#define USP_FORMATS_PE_PE_H

#include "formats/image.h"

typedef enum usp_pe_directory_kind {
    USP_PE_EXPORTS = 0,
    USP_PE_IMPORTS = 1,
    USP_PE_EXCEPTIONS = 3,
    USP_PE_DEBUG = 6,
    USP_PE_LOAD_CONFIG = 10,
    USP_PE_DELAY_IMPORTS = 13,
    USP_PE_DIRECTORY_COUNT = 16
} usp_pe_directory_kind;

typedef struct usp_pe_directory {
    uint32_t rva;
    uint32_t size;
} usp_pe_directory;

typedef struct usp_pe_section {
    const char *name; /* MinGW's long names, such as ".debug_info", are known in files only. */
    uint32_t rva;
    uint32_t size;
    usp_span stored; /* Without the file's padding; may be shorter than `size`. */
    bool is_code;
} usp_pe_section;

typedef struct usp_pe {
    uint32_t timestamp;
    uint32_t entry; /* Of a program or a library; 0 if it has none. */
    usp_pe_directory directories[USP_PE_DIRECTORY_COUNT];
    usp_pe_section *sections; /* In the header's order: COFF and PDB number them from 1. */
    size_t section_count;
    usp_span coff_symbols; /* These two are in files only, and are not loaded. */
    usp_span coff_strings;
    const char *pdb_path; /* As the linker wrote it, or NULL. */
    usp_span code_map;    /* ARM64EC: the ranges of each kind of code. */
    usp_span fpo;         /* An array of FPO_DATA. */
} usp_pe;

bool usp_is_pe(usp_span start);
usp_status usp_pe_read_image(const usp_image_source *source, usp_arena *arena, usp_image *image,
                             usp_error *error);

/* For messages about a machine that is not supported. Static. */
const char *usp_pe_machine_name(uint16_t machine);

/* The container of an image of USP_FORMAT_PE that has segments. */
static inline const usp_pe *usp_image_pe(const usp_image *image) {
    return image->details;
}

/* The `size` bytes at `rva`, or fewer where its section ends. */
static inline usp_span usp_pe_bytes(const usp_image *image, uint32_t rva, uint64_t size) {
    return usp_image_bytes(image, image->base + rva, size);
}

usp_span usp_pe_directory_bytes(const usp_image *image, usp_pe_directory_kind kind);

/* NULL if there is none. */
const usp_pe_section *usp_pe_section_named(const usp_pe *pe, const char *name);

typedef struct usp_pe_symbol {
    uint32_t rva;
    const char *name; /* NULL for an export by ordinal. Valid only during the visit. */
    bool is_code;
    bool is_global;
} usp_pe_symbol;

typedef void (*usp_pe_symbol_fn)(void *context, const usp_pe_symbol *symbol);

/* Forwarded exports are left out. */
void usp_pe_each_export(const usp_image *image, usp_pe_symbol_fn visit, void *context);

/* Functions and data, without sections' own symbols and labels. Names are as in the table, so on
 * x86 they keep the leading underscore. */
void usp_pe_each_coff_symbol(const usp_image *image, usp_pe_symbol_fn visit, void *context);

/* The image's `each_function` and `import_at`, which take linked addresses. Delay imports count. */
void usp_pe_each_function(const usp_image *image,
                          void (*visit)(void *context, uint64_t address, const char *name),
                          void *context);
const char *usp_pe_import_at(const usp_image *image, uint64_t slot);

/* The id under which symbol stores file a binary. */
void usp_pe_code_id(uint32_t timestamp, uint32_t image_size, char code_id[USP_ID_CAPACITY]);

/* The same for a PDB, from a GUID as it is stored. */
void usp_pe_debug_id(const uint8_t guid[16], uint32_t age, char debug_id[USP_DEBUG_ID_CAPACITY]);

/* Reads an RSDS or NB10 CodeView record, and returns the PDB's path; NULL for anything else. */
const char *usp_pe_read_codeview(usp_span record, char debug_id[USP_DEBUG_ID_CAPACITY]);

#endif
