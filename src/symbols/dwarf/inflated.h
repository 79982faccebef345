/* Compressed DWARF can be read only whole, which for the C library's takes longer than all else
 * that a stack needs. So a finder's cache can keep it inflated, with the index of its units. */
#ifndef USP_SYMBOLS_DWARF_INFLATED_H
#define USP_SYMBOLS_DWARF_INFLATED_H

#include "symbols/dwarf/units.h"

/* Sets the reader's `dwarf` and `unit_covers` from a copy. False if there is none to use. */
bool usp_open_inflated(usp_dwarf_reader *reader);

/* Makes a copy of what the reader has just indexed, if that is wanted. A failure does no harm. */
void usp_keep_inflated(const usp_dwarf_reader *reader);

#endif
