#include "symbols/dwarf/values.h"

#if USP_WITH_LIBDWARF

#include <dwarf.h>

usp_unit_reader usp_read_unit_start(usp_span section, uint64_t offset) {
    usp_unit_reader unit = {usp_reader_at(usp_span_from(section, offset), 0), offset,
                            .offset_size = 4};
    uint64_t length = usp_read32(&unit.body);
    if (length == UINT32_MAX)
        length = usp_read_word(&unit.body, unit.offset_size = 8);
    if (!length || length > usp_reader_left(&unit.body))
        usp_reader_fail(&unit.body, "a unit's length does not fit its section");
    else
        unit.body.span.size = unit.body.offset + (size_t)length;
    uint16_t version = usp_read16(&unit.body);
    if (version < 2 || version > 5)
        usp_reader_fail(&unit.body, "a unit has an unknown version");
    unit.version = (uint8_t)version;
    return unit;
}

/* How a form's number is stored: in this many bytes, or else in one of these ways. */
enum { UNKNOWN, ULEB = 17, SLEB, OFFSET, ADDRESS, TEXT, NOTHING };

/* Added to one of those if the number counts the bytes that follow. */
enum { BLOCK = 32 };

typedef struct {
    uint8_t size;
    uint8_t kind;
} layout;

static const layout layouts[] = {
    [DW_FORM_addr] = {ADDRESS, USP_VALUE_ADDRESS},
    [DW_FORM_addrx] = {ULEB, USP_VALUE_INDEX},
    [DW_FORM_addrx1] = {1, USP_VALUE_INDEX},
    [DW_FORM_addrx2] = {2, USP_VALUE_INDEX},
    [DW_FORM_addrx3] = {3, USP_VALUE_INDEX},
    [DW_FORM_addrx4] = {4, USP_VALUE_INDEX},
    [DW_FORM_block] = {BLOCK | ULEB, USP_VALUE_ABSENT},
    [DW_FORM_block1] = {BLOCK | 1, USP_VALUE_ABSENT},
    [DW_FORM_block2] = {BLOCK | 2, USP_VALUE_ABSENT},
    [DW_FORM_block4] = {BLOCK | 4, USP_VALUE_ABSENT},
    [DW_FORM_data1] = {1, USP_VALUE_NUMBER},
    [DW_FORM_data2] = {2, USP_VALUE_NUMBER},
    [DW_FORM_data4] = {4, USP_VALUE_NUMBER},
    [DW_FORM_data8] = {8, USP_VALUE_NUMBER},
    [DW_FORM_data16] = {16, USP_VALUE_ABSENT},
    [DW_FORM_exprloc] = {BLOCK | ULEB, USP_VALUE_ABSENT},
    [DW_FORM_flag] = {1, USP_VALUE_NUMBER},
    [DW_FORM_flag_present] = {NOTHING, USP_VALUE_NUMBER},
    [DW_FORM_line_strp] = {OFFSET, USP_VALUE_IN_LINE_STR},
    [DW_FORM_loclistx] = {ULEB, USP_VALUE_ABSENT},
    [DW_FORM_ref1] = {1, USP_VALUE_ENTRY},
    [DW_FORM_ref2] = {2, USP_VALUE_ENTRY},
    [DW_FORM_ref4] = {4, USP_VALUE_ENTRY},
    [DW_FORM_ref8] = {8, USP_VALUE_ENTRY},
    [DW_FORM_ref_addr] = {OFFSET, USP_VALUE_ENTRY},
    [DW_FORM_ref_sig8] = {8, USP_VALUE_ABSENT},
    [DW_FORM_ref_sup4] = {4, USP_VALUE_IN_SUPPLEMENT},
    [DW_FORM_ref_sup8] = {8, USP_VALUE_IN_SUPPLEMENT},
    [DW_FORM_ref_udata] = {ULEB, USP_VALUE_ENTRY},
    [DW_FORM_rnglistx] = {ULEB, USP_VALUE_INDEX},
    [DW_FORM_sdata] = {SLEB, USP_VALUE_NUMBER},
    [DW_FORM_sec_offset] = {OFFSET, USP_VALUE_NUMBER},
    [DW_FORM_string] = {TEXT, USP_VALUE_STRING},
    [DW_FORM_strp] = {OFFSET, USP_VALUE_IN_STR},
    [DW_FORM_strp_sup] = {OFFSET, USP_VALUE_IN_SUPPLEMENT},
    [DW_FORM_strx] = {ULEB, USP_VALUE_STRING_INDEX},
    [DW_FORM_strx1] = {1, USP_VALUE_STRING_INDEX},
    [DW_FORM_strx2] = {2, USP_VALUE_STRING_INDEX},
    [DW_FORM_strx3] = {3, USP_VALUE_STRING_INDEX},
    [DW_FORM_strx4] = {4, USP_VALUE_STRING_INDEX},
    [DW_FORM_udata] = {ULEB, USP_VALUE_NUMBER},
};

static layout layout_of(uint64_t form, unsigned version) {
    if (form == DW_FORM_ref_addr && version == 2)
        return (layout){ADDRESS, USP_VALUE_ENTRY};
    if (form < USP_COUNT(layouts))
        return layouts[form];
    if (form == DW_FORM_GNU_ref_alt || form == DW_FORM_GNU_strp_alt)
        return layouts[DW_FORM_strp_sup];
    if (form == DW_FORM_GNU_addr_index)
        return layouts[DW_FORM_addrx];
    return form == DW_FORM_GNU_str_index ? layouts[DW_FORM_strx] : (layout){0};
}

static uint64_t read_number(usp_unit_reader *unit, unsigned size) {
    switch (size) {
    case UNKNOWN:
        usp_reader_fail(&unit->body, "a value has an unknown form");
        return 0;
    case ULEB:
        return usp_read_uleb(&unit->body);
    case SLEB:
        return (uint64_t)usp_read_sleb(&unit->body);
    case OFFSET:
        return usp_read_word(&unit->body, unit->offset_size);
    case ADDRESS:
        return usp_read_word(&unit->body, unit->address_size);
    case NOTHING:
        return 1;
    default:
        break;
    }
    usp_span bytes = usp_read_span(&unit->body, size);
    uint64_t number = 0;
    for (size_t i = bytes.size; i-- > 0;)
        number = number << 8 | bytes.data[i];
    return number;
}

usp_value usp_read_value(usp_unit_reader *unit, uint64_t form) {
    layout how = layout_of(form, unit->version);
    if (how.size == TEXT)
        return (usp_value){USP_VALUE_STRING, 0, usp_read_string(&unit->body)};
    uint64_t number = read_number(unit, how.size % BLOCK);
    if (how.size & BLOCK)
        usp_reader_skip(&unit->body, number);
    if (how.kind == USP_VALUE_ENTRY && form != DW_FORM_ref_addr)
        number += unit->start;
    return (usp_value){how.kind, number, NULL};
}

#endif
