/* What units of entries and of lines have in common: how they start, and the forms of values. */
#ifndef USP_SYMBOLS_DWARF_VALUES_H
#define USP_SYMBOLS_DWARF_VALUES_H

#include "base/bytes.h"

enum { USP_LONGEST_UNIT_HEADER = 64 };

typedef struct usp_unit_reader {
    usp_reader body; /* Spans the unit, and stands after what has been read of it. */
    uint64_t start;  /* In its section. */
    uint8_t version, offset_size, address_size;
} usp_unit_reader;

/* Reads the length and the version. */
usp_unit_reader usp_read_unit_start(usp_span section, uint64_t offset);

typedef enum usp_value_kind {
    USP_VALUE_ABSENT, /* Also for a form that we have no use for. */
    USP_VALUE_NUMBER,
    USP_VALUE_ADDRESS,
    USP_VALUE_INDEX, /* In the unit's table of addresses, or of range lists. */
    USP_VALUE_ENTRY, /* Its offset in .debug_info. */
    USP_VALUE_STRING,
    USP_VALUE_IN_STR, /* These three say where a string is. */
    USP_VALUE_IN_LINE_STR,
    USP_VALUE_STRING_INDEX,
    USP_VALUE_IN_SUPPLEMENT /* The offset of a string or an entry there. */
} usp_value_kind;

typedef struct usp_value {
    usp_value_kind kind;
    uint64_t number;
    const char *string;
} usp_value;

usp_value usp_read_value(usp_unit_reader *unit, uint64_t form);

#endif
