/* An abbreviation gives the tag of an entry, and the name and form of each of its attributes. */
#ifndef USP_SYMBOLS_DWARF_ABBREVIATIONS_H
#define USP_SYMBOLS_DWARF_ABBREVIATIONS_H

#include "symbols/dwarf/file.h"

/* A reader that stands at the tag of abbreviation `code`, of the table at offset `table`; or one
 * that has failed. */
usp_reader usp_find_abbreviation(usp_dwarf *dwarf, uint64_t table, uint64_t code);

typedef struct usp_attribute {
    uint64_t name, form;
    uint64_t constant; /* Of DW_FORM_implicit_const. */
} usp_attribute;

/* False after an abbreviation's last. */
bool usp_read_attribute(usp_reader *abbreviation, usp_attribute *attribute);

#endif
