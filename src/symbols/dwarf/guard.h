/* Checks of what libdwarf takes on trust. Where one fails, it would loop for ever, write past a
 * buffer, or take memory out of all proportion to the file. Each returns NULL or a static phrase.
 */
#ifndef USP_SYMBOLS_DWARF_GUARD_H
#define USP_SYMBOLS_DWARF_GUARD_H

#include "base/file.h"

/* Before libdwarf sees .debug_info. Cuts it short before the first unit whose root is unsafe.
 * Loads the header of each unit. */
const char *usp_guard_roots(const usp_file *storage, usp_span *info, usp_span abbreviations);

/* Before it steps through the entries of the unit at `offset`. */
const char *usp_guard_entries(usp_span info, usp_span abbreviations, uint64_t offset);

/* Before it reads the line table at `offset`, whose size is taken from `*budget`. */
const char *usp_guard_lines(usp_span lines, uint64_t offset, uint64_t *budget);

#endif
