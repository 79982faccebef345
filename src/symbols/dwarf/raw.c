#include "symbols/dwarf/raw.h"

#if USP_WITH_LIBDWARF

#include <dwarf.h>

static usp_raw_unit open_unit(usp_span section, uint64_t offset) {
    usp_raw_unit unit = {usp_reader_at(usp_span_from(section, offset), 0), .offset_size = 4};
    uint64_t length = usp_read32(&unit.body);
    if (length == UINT32_MAX)
        length = usp_read_word(&unit.body, unit.offset_size = 8);
    if (!length || length > usp_reader_left(&unit.body))
        usp_reader_fail(&unit.body, "a unit's length does not fit its section");
    else
        unit.body.span.size = unit.body.offset + (size_t)length;
    unit.version = usp_read16(&unit.body);
    if (unit.version < 2 || unit.version > 5)
        usp_reader_fail(&unit.body, "a unit has an unknown version");
    return unit;
}

usp_raw_unit usp_raw_entries(usp_span info, uint64_t offset) {
    usp_raw_unit unit = open_unit(info, offset);
    unsigned type = unit.version == 5 ? usp_read8(&unit.body) : DW_UT_compile;
    unit.address_size = unit.version == 5 ? usp_read8(&unit.body) : 0;
    unit.abbreviations_at = unit.body.offset;
    unit.abbreviations = usp_read_word(&unit.body, unit.offset_size);
    unit.address_size = unit.version == 5 ? unit.address_size : usp_read8(&unit.body);
    if (type != DW_UT_compile && type != DW_UT_partial)
        unit.id = usp_read64(&unit.body);
    if (type == DW_UT_type || type == DW_UT_split_type)
        usp_reader_skip(&unit.body, unit.offset_size);
    if (unit.address_size != 4 && unit.address_size != 8)
        usp_reader_fail(&unit.body, "a unit has an address size other than 4 or 8");
    return unit;
}

usp_raw_lines usp_raw_line_table(usp_span lines, uint64_t offset) {
    usp_raw_lines table = {.unit = open_unit(lines, offset)};
    usp_reader *body = &table.unit.body;
    if (table.unit.version == 5) {
        table.unit.address_size = 4; /* No list has a use for an address. */
        usp_reader_skip(body, 2);
    }
    uint64_t header_length = usp_read_word(body, table.unit.offset_size);
    table.program = usp_span_from(usp_span_from(body->span, body->offset), header_length);
    usp_reader_skip(body, table.unit.version >= 4 ? 5 : 4);
    table.opcode_base = usp_read8(body);
    table.operand_counts = usp_read_span(body, usp_max(table.opcode_base, 1) - 1);
    return table;
}

usp_raw_abbreviation usp_read_abbreviation(usp_reader *table) {
    usp_raw_abbreviation abbreviation = {.code = usp_read_uleb(table)};
    if (abbreviation.code) {
        abbreviation.tag = usp_read_uleb(table);
        abbreviation.has_children = usp_read8(table);
    }
    return abbreviation;
}

bool usp_read_attribute(usp_reader *table, usp_raw_attribute *attribute) {
    attribute->name = usp_read_uleb(table);
    attribute->form_at = table->offset;
    attribute->form = usp_read_uleb(table);
    attribute->constant =
        attribute->form == DW_FORM_implicit_const ? (uint64_t)usp_read_sleb(table) : 0;
    if (!attribute->name != !attribute->form)
        usp_reader_fail(table, "an abbreviation has half an attribute");
    return attribute->name && !table->problem;
}

static uint64_t read_sized(usp_reader *body, unsigned size) {
    usp_span bytes = usp_read_span(body, size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value |= (uint64_t)bytes.data[i] << 8 * i;
    return value;
}

uint64_t usp_read_form(usp_raw_unit *unit, uint64_t form) {
    enum { UNKNOWN, LEB = 5, TEXT, OFFSET, ADDRESS = 9, EMPTY, BLOCK = 16 };
    static const uint8_t sizes[] = {[DW_FORM_addr] = ADDRESS,
                                    [DW_FORM_addrx] = LEB,
                                    [DW_FORM_addrx1] = 1,
                                    [DW_FORM_addrx2] = 2,
                                    [DW_FORM_addrx3] = 3,
                                    [DW_FORM_addrx4] = 4,
                                    [DW_FORM_block] = BLOCK + LEB,
                                    [DW_FORM_block1] = BLOCK + 1,
                                    [DW_FORM_block2] = BLOCK + 2,
                                    [DW_FORM_block4] = BLOCK + 4,
                                    [DW_FORM_data1] = 1,
                                    [DW_FORM_data2] = 2,
                                    [DW_FORM_data4] = 4,
                                    [DW_FORM_data8] = 8,
                                    [DW_FORM_data16] = BLOCK,
                                    [DW_FORM_exprloc] = BLOCK + LEB,
                                    [DW_FORM_flag] = 1,
                                    [DW_FORM_flag_present] = EMPTY,
                                    [DW_FORM_implicit_const] = EMPTY,
                                    [DW_FORM_line_strp] = OFFSET,
                                    [DW_FORM_loclistx] = LEB,
                                    [DW_FORM_ref1] = 1,
                                    [DW_FORM_ref2] = 2,
                                    [DW_FORM_ref4] = 4,
                                    [DW_FORM_ref8] = 8,
                                    [DW_FORM_ref_addr] = OFFSET,
                                    [DW_FORM_ref_sig8] = 8,
                                    [DW_FORM_ref_sup4] = 4,
                                    [DW_FORM_ref_sup8] = 8,
                                    [DW_FORM_ref_udata] = LEB,
                                    [DW_FORM_rnglistx] = LEB,
                                    [DW_FORM_sdata] = LEB,
                                    [DW_FORM_sec_offset] = OFFSET,
                                    [DW_FORM_string] = TEXT,
                                    [DW_FORM_strp] = OFFSET,
                                    [DW_FORM_strp_sup] = OFFSET,
                                    [DW_FORM_strx] = LEB,
                                    [DW_FORM_strx1] = 1,
                                    [DW_FORM_strx2] = 2,
                                    [DW_FORM_strx3] = 3,
                                    [DW_FORM_strx4] = 4,
                                    [DW_FORM_udata] = LEB};
    unsigned size = form < USP_COUNT(sizes) ? sizes[form] : UNKNOWN;
    if (form == DW_FORM_GNU_addr_index || form == DW_FORM_GNU_str_index)
        size = LEB;
    else if (size == ADDRESS || (form == DW_FORM_ref_addr && unit->version == 2))
        size = unit->address_size;
    else if (size == OFFSET || form == DW_FORM_GNU_ref_alt || form == DW_FORM_GNU_strp_alt)
        size = unit->offset_size;

    uint64_t value = 0;
    if (size == UNKNOWN)
        usp_reader_fail(&unit->body, "a value has an unknown form");
    else if (size == TEXT)
        usp_read_string(&unit->body);
    else if (size == BLOCK)
        value = 16;
    else if (size != EMPTY)
        value = size % BLOCK == LEB ? usp_read_uleb(&unit->body)
                                    : read_sized(&unit->body, size % BLOCK);
    usp_reader_skip(&unit->body, size >= BLOCK ? value : 0);
    return value;
}

uint64_t usp_read_value(usp_raw_unit *unit, usp_raw_attribute *attribute) {
    if (attribute->form == DW_FORM_implicit_const)
        return attribute->constant;
    if (attribute->form == DW_FORM_indirect &&
        (attribute->form = usp_read_uleb(&unit->body)) == DW_FORM_implicit_const)
        attribute->form = 0; /* It has nowhere to keep its constant. */
    return usp_read_form(unit, attribute->form);
}

#endif
