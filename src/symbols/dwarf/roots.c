/* Listing the units and where their code is. libdwarf would set up each one for full use. */
#include "symbols/dwarf/adapter.h"

#if USP_WITH_LIBDWARF

#include "symbols/dwarf/library.h"
#include "symbols/dwarf/raw.h"
#include "symbols/dwarf/three_bytes.h"

static usp_value_kind kind_of_form(uint64_t form) {
    switch (form) {
    case DW_FORM_addr:
        return USP_VALUE_ADDRESS;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_rnglistx:
        return USP_VALUE_INDEX;
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_udata:
    case DW_FORM_sdata:
    case DW_FORM_implicit_const:
    case DW_FORM_sec_offset:
        return USP_VALUE_NUMBER;
    default:
        return USP_VALUE_ABSENT;
    }
}

/* A damaged table may have some, and reading it will tell what is wrong. */
static bool may_have_rows(const usp_dwarf *dwarf, uint64_t offset) {
    usp_span lines = dwarf->sections[USP_DEBUG_LINE];
    if (!usp_dwarf_load(dwarf, usp_span_clip(lines, offset, USP_LONGEST_UNIT_HEADER)))
        return false;
    usp_raw_lines table = usp_raw_line_table(lines, offset);
    return table.program.size || table.unit.body.problem;
}

static void take(uint64_t attribute, usp_value value, usp_unit_header *header, usp_entry *root,
                 usp_value *line_table) {
    switch (attribute) {
    case DW_AT_low_pc:
        root->fields[USP_FIELD_LOW_PC] = value;
        break;
    case DW_AT_high_pc:
        root->fields[USP_FIELD_HIGH_PC] = value;
        break;
    case DW_AT_ranges:
        root->fields[USP_FIELD_RANGES] = value;
        break;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        header->addr_base = value.number;
        break;
    case DW_AT_rnglists_base:
    case DW_AT_GNU_ranges_base:
        header->ranges_base = value.number;
        break;
    case DW_AT_GNU_dwo_id:
        header->split_id = value.number;
        break;
    case DW_AT_stmt_list:
        *line_table = (usp_value){USP_VALUE_NUMBER, value.number, NULL};
        break;
    default:
        break;
    }
}

/* Leaves `table` at the attributes of the abbreviation, and returns its tag or 0. */
static uint64_t seek_abbreviation(usp_reader *table, uint64_t code) {
    for (usp_raw_abbreviation next; (next = usp_read_abbreviation(table)).code;) {
        if (next.code == code)
            return next.tag;
        for (usp_raw_attribute attribute; usp_read_attribute(table, &attribute);)
            continue;
    }
    usp_reader_fail(table, "an entry has no abbreviation");
    return 0;
}

/* Reads no further than `limit` bytes into the unit, unless the root turns out to be longer. */
static bool read_root(usp_dwarf *dwarf, uint64_t start, size_t limit, usp_unit_header *header,
                      usp_entry *root) {
    usp_raw_unit unit = usp_raw_entries(dwarf->sections[USP_DEBUG_INFO], start);
    bool is_whole = unit.body.span.size <= limit;
    unit.body.span = usp_span_clip(unit.body.span, 0, limit);
    if (!usp_dwarf_load(dwarf, unit.body.span))
        return false;
    usp_value line_table = {0};
    *root = (usp_entry){.offset = start + unit.body.offset};
    *header = (usp_unit_header){.version = (uint16_t)unit.version,
                                .address_size = (uint8_t)unit.address_size,
                                .offset_size = (uint8_t)unit.offset_size,
                                .split_id = unit.id};
    usp_reader table = usp_reader_at(dwarf->sections[USP_DEBUG_ABBREV], unit.abbreviations);
    uint64_t code = usp_read_uleb(&unit.body), tag = code ? seek_abbreviation(&table, code) : 0;
    bool has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;
    usp_raw_attribute attribute, before = {0};
    for (uint64_t low_bytes = 0; has_code && usp_read_attribute(&table, &attribute);
         before = attribute) {
        uint64_t number = usp_read_value(&unit, &attribute);
        if (USP_LIBDWARF_IS_OLD && before.name == USP_AT_LOW_BYTES)
            number = number << 16 | low_bytes;
        low_bytes = number;
        take(attribute.name, (usp_value){kind_of_form(attribute.form), number, NULL}, header, root,
             &line_table);
    }
    if (unit.body.problem && !is_whole)
        return read_root(dwarf, start, SIZE_MAX, header, root);
    bool tells_code = root->fields[USP_FIELD_RANGES].kind || root->fields[USP_FIELD_HIGH_PC].kind;
    header->may_have_rows =
        line_table.kind && (tells_code || may_have_rows(dwarf, line_table.number));
    return usp_dwarf_guard(dwarf, table.problem ? table.problem : unit.body.problem) && has_code;
}

/* usp_guard_roots has left only units whose headers are sound. */
bool usp_dwarf_next_unit(usp_dwarf *dwarf, usp_unit_header *header, usp_entry *root) {
    enum { USUAL_ROOT = 512 };
    usp_span info = dwarf->sections[USP_DEBUG_INFO];
    while (dwarf->parts.count && dwarf->next_unit < info.size) {
        size_t start = dwarf->next_unit;
        dwarf->next_unit += usp_raw_entries(info, start).body.span.size;
        if (read_root(dwarf, start, USUAL_ROOT, header, root))
            return true;
    }
    return false;
}

#endif
