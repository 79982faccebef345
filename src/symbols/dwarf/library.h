/* What the files of the adapter share. Only they see libdwarf. */
#ifndef USP_SYMBOLS_DWARF_LIBRARY_H
#define USP_SYMBOLS_DWARF_LIBRARY_H

#include "base/alloc.h"
#include "symbols/dwarf/adapter.h"

#include <dwarf.h>
#include <libdwarf.h>

/* Releases up to 2021 are named by date, and have no version macro. */
#ifdef DW_LIBDWARF_VERSION
#define USP_LIBDWARF_IS_OLD 0
typedef Dwarf_Obj_Access_Interface_a usp_dwarf_access;
#else
#define USP_LIBDWARF_IS_OLD 1
typedef Dwarf_Obj_Access_Interface usp_dwarf_access;
#endif

/* libdwarf sets up every unit before the one that it is asked about. So it is shown .debug_info in
 * parts of whole units, each as if that were all, and only the parts that are needed. */
typedef struct usp_dwarf_part {
    uint64_t start;
    usp_dwarf *opened;
} usp_dwarf_part;

/* A file's DWARF, or a part of it. */
struct usp_dwarf {
    Dwarf_Debug debug;
    Dwarf_Error error; /* Where each call leaves its complaint, for usp_dwarf_check. */
    usp_error *problem;
    usp_dwarf_access access;
    bool is_split;
    uint8_t word_size;
    usp_span sections[USP_DEBUG_SECTION_COUNT];
    const usp_file *storage;
    uint64_t start; /* Where a part's .debug_info begins in the file's. */

    /* For a file only. */
    USP_VECTOR(usp_dwarf_part) parts;
    size_t open_parts;
    size_t next_unit;
    uint64_t line_budget; /* Bytes of line tables that may still be read. */
    usp_arena arena;
};

/* Gives the entry at `offset`, to be freed, and returns the part that holds it; or NULL. */
usp_dwarf *usp_dwarf_find(usp_dwarf *file, uint64_t offset, Dwarf_Die *die);

/* Whether a call succeeded. Records and frees its error otherwise. */
bool usp_dwarf_check(usp_dwarf *dwarf, int result);

/* Whether a check of guard.h passed. Records its problem otherwise. */
bool usp_dwarf_guard(usp_dwarf *dwarf, const char *problem);

/* Loads part of a section, and returns whether it could. Records the problem otherwise. */
bool usp_dwarf_load(const usp_dwarf *dwarf, usp_span stored);

/* libdwarf finds strings whether or not they are loaded. Loads one, and returns it or NULL. */
const char *usp_dwarf_load_string(const usp_dwarf *dwarf, const char *string);

#define TRY(dwarf, function, ...) usp_dwarf_check(dwarf, function(__VA_ARGS__, &(dwarf)->error))

#endif
