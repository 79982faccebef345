/* libdwarf's release of 2021 takes DW_FORM_strx3 and DW_FORM_addrx3 for four bytes, and so misreads
 * all that follows one. clang uses the first in any unit that has over 65,535 strings. */
#ifndef USP_SYMBOLS_DWARF_THREE_BYTES_H
#define USP_SYMBOLS_DWARF_THREE_BYTES_H

#include "base/arena.h"
#include "symbols/dwarf/adapter.h"

/* An attribute of two bytes, which with the one byte of the next attribute makes its index. */
enum { USP_AT_LOW_BYTES = 0x3fff };

/* If any abbreviation has such a form, replaces .debug_abbrev with a copy in which it is those two
 * attributes, and .debug_info with one whose units point there. False if out of memory, or if
 * .debug_info cannot be read. */
bool usp_divide_three_byte_forms(usp_span sections[USP_DEBUG_SECTION_COUNT],
                                 const usp_file *storage, usp_arena *arena);

#endif
