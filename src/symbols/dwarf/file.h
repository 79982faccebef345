/* The DWARF of one file, or of one split unit in it. Strings point into its sections. Not
 * thread-safe. */
#ifndef USP_SYMBOLS_DWARF_FILE_H
#define USP_SYMBOLS_DWARF_FILE_H

#include "base/alloc.h"
#include "base/dict.h"
#include "formats/image.h"

typedef enum usp_dwarf_section {
    /* These are the largest, and little of them is ever read, so they are loaded piece by piece. */
    USP_DEBUG_INFO,
    USP_DEBUG_LINE,
    USP_DEBUG_STR,
    USP_DEBUG_LINE_STR,
    USP_DEBUG_ABBREV,
    /* These are loaded whole. */
    USP_DEBUG_STR_OFFSETS,
    USP_DEBUG_ADDR,
    USP_DEBUG_RANGES,
    USP_DEBUG_RNGLISTS,
    USP_DEBUG_CU_INDEX,
    USP_DEBUG_SECTION_COUNT
} usp_dwarf_section;

typedef struct usp_dwarf {
    usp_span sections[USP_DEBUG_SECTION_COUNT];
    const usp_file *storage;
    usp_error *problem;
    USP_VECTOR(uint64_t) units; /* Where each begins in .debug_info. */
    usp_dict abbreviations;     /* See abbreviations.c. */
    /* Bytes that may still be read. Any number of units can point into one long table. */
    uint64_t abbreviation_budget, line_budget;
    usp_arena arena;
} usp_dwarf;

/* `is_split` selects the sections of a .dwo or .dwp, which is then used only to open its units. The
 * first problem, now or in a later call, is stored in `*problem`, which like the image must outlive
 * the result. NULL if out of memory. */
usp_dwarf *usp_dwarf_open(const usp_image *image, bool is_split, usp_error *problem);

/* Opens the part of a split file that would hold the unit with this id. The file must outlive the
 * result, which may be NULL. */
usp_dwarf *usp_dwarf_open_split(const usp_dwarf *file, uint64_t id);

/* For one that is made of sections and a list of units from elsewhere. */
bool usp_dwarf_prepare(usp_dwarf *dwarf);

void usp_dwarf_close(usp_dwarf *dwarf);

/* Returns whether `damage` is NULL, and records it otherwise. */
bool usp_dwarf_is_sound(const usp_dwarf *dwarf, const char *damage);

/* Loads part of a section, and returns whether it could. Records the problem otherwise. */
bool usp_dwarf_load(const usp_dwarf *dwarf, usp_span stored);

/* Loads a string. Returns NULL and records the problem if there is none. */
const char *usp_dwarf_string_at(const usp_dwarf *dwarf, usp_dwarf_section section, uint64_t offset);

#endif
