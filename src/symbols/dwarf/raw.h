/* The headers of units, abbreviations and values, read without libdwarf: to check and mend what it
 * is given, and to spare it the units that nobody asks about. Readers fail once, as in bytes.h. */
#ifndef USP_SYMBOLS_DWARF_RAW_H
#define USP_SYMBOLS_DWARF_RAW_H

#include "base/bytes.h"

/* Enough for the fixed part of either kind of header, and the code of a root. */
enum { USP_LONGEST_UNIT_HEADER = 64 };

/* A unit of entries or of lines. */
typedef struct usp_raw_unit {
    usp_reader body; /* Spans the unit, and stands after what has been read of it. */
    unsigned version, offset_size, address_size;
    /* For entries only. */
    uint64_t abbreviations;  /* The offset of its table. */
    size_t abbreviations_at; /* Where in the unit that offset is stored. */
    uint64_t id;             /* Of a split unit or its skeleton, since version 5. */
} usp_raw_unit;

/* Its body stands at the root. */
usp_raw_unit usp_raw_entries(usp_span info, uint64_t offset);

typedef struct usp_raw_lines {
    usp_raw_unit unit; /* Its body stands at the list of directories. */
    unsigned opcode_base;
    usp_span operand_counts; /* Of the standard opcodes, from 1. */
    usp_span program;
} usp_raw_lines;

usp_raw_lines usp_raw_line_table(usp_span lines, uint64_t offset);

typedef struct usp_raw_abbreviation {
    uint64_t code; /* 0 ends a table. */
    uint64_t tag;
    bool has_children;
} usp_raw_abbreviation;

/* Leaves `table` at its attributes. */
usp_raw_abbreviation usp_read_abbreviation(usp_reader *table);

typedef struct usp_raw_attribute {
    uint64_t name, form;
    size_t form_at;    /* In the table. */
    uint64_t constant; /* Of DW_FORM_implicit_const. */
} usp_raw_attribute;

/* False after an abbreviation's last. */
bool usp_read_attribute(usp_reader *table, usp_raw_attribute *attribute);

/* Moves past a value, and returns it if it is a number. */
uint64_t usp_read_form(usp_raw_unit *unit, uint64_t form);

/* The same for an entry's attribute, whose form it replaces if that is indirect. */
uint64_t usp_read_value(usp_raw_unit *unit, usp_raw_attribute *attribute);

#endif
