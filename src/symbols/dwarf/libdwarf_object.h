/* One line table, dressed as an object file for libdwarf: the one place where the interfaces of its
 * releases differ. libdwarf sees nothing else of the real file but its strings. */
#ifndef USP_SYMBOLS_DWARF_LIBDWARF_OBJECT_H
#define USP_SYMBOLS_DWARF_LIBDWARF_OBJECT_H

#include "base/import.h"
#include "symbols/dwarf/file.h"

#include <dwarf.h>
#include <libdwarf.h>

/* Releases up to 2021 are named by date, and have no version macro. */
#ifdef DW_LIBDWARF_VERSION
#define USP_LIBDWARF_IS_OLD 0
#else
#define USP_LIBDWARF_IS_OLD 1
#endif

#define USP_LIBDWARF_FUNCTIONS(F) \
    F(dwarf_dealloc) \
    F(dwarf_dealloc_die) \
    F(dwarf_errmsg) \
    F(dwarf_line_srcfileno) \
    F(dwarf_lineaddr) \
    F(dwarf_lineendsequence) \
    F(dwarf_lineno) \
    F(dwarf_lineoff_b) \
    F(dwarf_object_finish) \
    F(dwarf_object_init_b) \
    F(dwarf_offdie_b) \
    F(dwarf_prologue_end_etc) \
    F(dwarf_srclines_b) \
    F(dwarf_srclines_dealloc_b) \
    F(dwarf_srclines_files_data_b) \
    F(dwarf_srclines_files_indexes) \
    F(dwarf_srclines_from_linecontext) \
    F(dwarf_srclines_include_dir_data)
typedef USP_TABLE_OF(USP_LIBDWARF_FUNCTIONS) usp_libdwarf_table;
extern usp_libdwarf_table usp_libdwarf;

typedef struct usp_libdwarf_object {
    const usp_dwarf *dwarf;
    usp_span table;
    uint8_t *copy; /* Of the table, with margins: libdwarf reads a little beyond a damaged one. */
    uint8_t address_size;
#if USP_LIBDWARF_IS_OLD
    Dwarf_Obj_Access_Interface access;
#else
    Dwarf_Obj_Access_Interface_a access;
#endif
    Dwarf_Debug debug;
    Dwarf_Die root;
    Dwarf_Line_Context lines;
    Dwarf_Unsigned version;
    Dwarf_Error error; /* Where each call leaves its complaint. */
} usp_libdwarf_object;

/* Has libdwarf read `table` into `lines`. The object must be closed even if this fails. */
bool usp_libdwarf_open(usp_libdwarf_object *object, const usp_dwarf *dwarf, usp_span table,
                       uint8_t address_size);
void usp_libdwarf_close(usp_libdwarf_object *object);

/* Turns a string from libdwarf into one that outlives the object. */
const char *usp_libdwarf_string(const usp_libdwarf_object *object, const char *string);

/* Whether a call succeeded. Records and frees its error otherwise. */
bool usp_libdwarf_check(usp_libdwarf_object *object, int result);

#define TRY(object, function, ...) \
    usp_libdwarf_check(object, usp_libdwarf.function(__VA_ARGS__, &(object)->error))

#endif
