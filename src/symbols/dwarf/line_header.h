/* The header of a line table, checked for what libdwarf takes on trust. */
#ifndef USP_SYMBOLS_DWARF_LINE_HEADER_H
#define USP_SYMBOLS_DWARF_LINE_HEADER_H

#include "symbols/dwarf/file.h"

typedef struct usp_line_header {
    usp_span table;          /* All of it. */
    usp_span operand_counts; /* Of the standard opcodes, from 1. */
    usp_span program;
} usp_line_header;

/* Loads the table at `offset` and the strings that it names. Returns false, and records the
 * problem, if libdwarf would write past a buffer or take time or memory out of all proportion. */
bool usp_read_line_header(usp_dwarf *dwarf, uint64_t offset, usp_line_header *header);

#endif
