/* A unit's source files and line rows, as libdwarf decodes them. */
#ifndef USP_SYMBOLS_DWARF_LINE_TABLE_H
#define USP_SYMBOLS_DWARF_LINE_TABLE_H

#include "symbols/dwarf/entries.h"

typedef struct usp_line_row {
    uint64_t address;
    uint32_t line;
    uint32_t file;
    uint32_t column;
    uint32_t discriminator;
} usp_line_row;

typedef struct usp_line_visitor {
    void *context;
    /* Files come first, in order of number. `directory` may be NULL. */
    void (*file)(void *context, uint64_t number, const char *directory, const char *name);
    void (*row)(void *context, usp_line_row row, bool ends_sequence);
} usp_line_visitor;

void usp_dwarf_lines(usp_dwarf *dwarf, const usp_unit_header *unit,
                     const usp_line_visitor *visitor);

#endif
