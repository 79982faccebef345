/* What the files of the adapter share. Only they see libdwarf. */
#ifndef USP_SYMBOLS_DWARF_LIBRARY_H
#define USP_SYMBOLS_DWARF_LIBRARY_H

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

struct usp_dwarf {
    Dwarf_Debug debug;
    Dwarf_Error error; /* Where each call leaves its complaint, for usp_dwarf_check. */
    usp_error *problem;
    usp_dwarf_access access;
    bool is_split;
    uint8_t word_size;
    usp_span sections[USP_DEBUG_SECTION_COUNT];
    uint64_t line_budget; /* Bytes of line tables that may still be read. */
    usp_arena arena;
};

/* Whether a call succeeded. Records and frees its error otherwise. */
bool usp_dwarf_check(usp_dwarf *dwarf, int result);

/* Whether a check of guard.h passed. Records its problem otherwise. */
bool usp_dwarf_guard(usp_dwarf *dwarf, const char *problem);

#define TRY(dwarf, function, ...) usp_dwarf_check(dwarf, function(__VA_ARGS__, &(dwarf)->error))

#endif
