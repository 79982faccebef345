#include "symbols/dwarf/package.h"

/* The row of the unit, from 1; or 0. */
static uint32_t find_row(usp_span ids, usp_span rows, uint64_t id) {
    size_t count = rows.size / 4;
    uint64_t slot = id, stride = id >> 32 | 1;
    for (size_t probes = 0; probes < count; probes++, slot += stride) {
        size_t index = (size_t)(slot & (count - 1));
        uint32_t row = usp_load32(rows.data + 4 * index);
        if (!row || usp_load64(ids.data + 8 * index) == id)
            return row;
    }
    return 0;
}

static usp_dwarf_section section_of(uint32_t column, unsigned version) {
    enum { INFO = 1, ABBREV = 3, STR_OFFSETS = 6, RNGLISTS = 8 };
    switch (column) {
    case INFO:
        return USP_DEBUG_INFO;
    case ABBREV:
        return USP_DEBUG_ABBREV;
    case STR_OFFSETS:
        return USP_DEBUG_STR_OFFSETS;
    default:
        return column == RNGLISTS && version >= 5 ? USP_DEBUG_RNGLISTS : USP_DEBUG_SECTION_COUNT;
    }
}

bool usp_package_select(usp_span sections[USP_DEBUG_SECTION_COUNT], uint64_t id) {
    enum { MOST_COLUMNS = 32 };
    usp_reader index = usp_reader_at(sections[USP_DEBUG_CU_INDEX], 0);
    unsigned version = usp_read32(&index) & 0xffff;
    uint64_t columns = usp_read32(&index), units = usp_read32(&index), slots = usp_read32(&index);
    usp_span ids = usp_read_span(&index, 8 * slots), rows = usp_read_span(&index, 4 * slots);
    if (columns > MOST_COLUMNS)
        return false;
    usp_span kinds = usp_read_span(&index, 4 * columns);
    usp_span offsets = usp_read_span(&index, 4 * columns * units);
    usp_span sizes = usp_read_span(&index, 4 * columns * units);
    uint32_t row = index.problem ? 0 : find_row(ids, rows, id);
    if (!row || row > units)
        return false;
    for (size_t column = 0; column < columns; column++) {
        usp_dwarf_section section = section_of(usp_load32(kinds.data + 4 * column), version);
        size_t at = 4 * ((size_t)(columns * (row - 1)) + column);
        if (section != USP_DEBUG_SECTION_COUNT)
            sections[section] = usp_span_clip(sections[section], usp_load32(offsets.data + at),
                                              usp_load32(sizes.data + at));
    }
    return true;
}
