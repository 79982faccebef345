/* The three formats of a code object's line table. */
#include "runtimes/python/python.h"

/* 3.9: pairs of how far the next change is, and by how many lines. */
static int64_t line_by_changes(usp_reader *table, int64_t line, int64_t offset) {
    for (int64_t at = 0; usp_reader_left(table) >= 2;) {
        at += usp_read8(table);
        if (at > offset)
            break;
        line += (int8_t)usp_read8(table);
    }
    return line;
}

/* 3.10: pairs of a range's length, and the change of line that it begins with. */
static int64_t line_by_ranges(usp_reader *table, int64_t line, int64_t offset) {
    for (int64_t end = 0; usp_reader_left(table) >= 2;) {
        end += usp_read8(table);
        int8_t change = (int8_t)usp_read8(table);
        line += change == INT8_MIN ? 0 : change;
        if (offset < end)
            return change == INT8_MIN ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, and the sign lowest. */
static int64_t read_change(usp_reader *table) {
    uint64_t value = 0;
    for (unsigned shift = 0, more = 1; more && shift < 36; shift += 6) {
        uint8_t byte = usp_read8(table);
        value |= (uint64_t)(byte & 63) << shift;
        more = byte & 64;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* 3.11 on: entries whose first byte alone has its top bit set, with a kind and a length. */
static int64_t line_by_locations(usp_reader *table, int64_t line, int64_t offset) {
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14, NONE = 15 };
    for (int64_t end = 0; usp_reader_left(table);) {
        uint8_t first = usp_read8(table), kind = first >> 3 & 15;
        if (!(first & 0x80))
            continue;
        end += 2 * (int64_t)((first & 7) + 1);
        if (kind == NO_COLUMNS || kind == LONG)
            line += read_change(table);
        else if (kind > SAME_LINE && kind != NONE)
            line += kind - SAME_LINE;
        if (offset < end)
            return kind == NONE ? 0 : line;
    }
    return 0;
}

uint32_t usp_python_line(unsigned minor, usp_span table, int32_t first_line, int64_t offset) {
    usp_reader reader = usp_reader_at(table, 0);
    int64_t line = offset < 0    ? first_line
                   : minor == 9  ? line_by_changes(&reader, first_line, offset)
                   : minor == 10 ? line_by_ranges(&reader, first_line, offset)
                                 : line_by_locations(&reader, first_line, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
