#include "symbols/dwarf/line_header.h"

#if USP_WITH_LIBDWARF

#include "base/out_of_memory.h"
#include "symbols/dwarf/values.h"

static bool is_usable(const usp_dwarf *dwarf, usp_value value) {
    if (value.kind == USP_VALUE_IN_STR)
        return usp_dwarf_string_at(dwarf, USP_DEBUG_STR, value.number);
    if (value.kind == USP_VALUE_IN_LINE_STR)
        return usp_dwarf_string_at(dwarf, USP_DEBUG_LINE_STR, value.number);
    return value.kind == USP_VALUE_STRING || value.kind == USP_VALUE_NUMBER ||
           value.kind == USP_VALUE_ABSENT;
}

/* Version 5's list of directories or files, whose count sizes an allocation. */
static void check_list(const usp_dwarf *dwarf, usp_unit_reader *in) {
    uint64_t forms[UINT8_MAX];
    unsigned form_count = usp_read8(&in->body);
    for (unsigned i = 0; i < form_count; i++) {
        usp_read_uleb(&in->body);
        forms[i] = usp_read_uleb(&in->body);
    }
    for (uint64_t count = usp_read_uleb(&in->body); count && !in->body.problem; count--) {
        size_t start = in->body.offset;
        for (unsigned i = 0; i < form_count; i++)
            if (!is_usable(dwarf, usp_read_value(in, forms[i])))
                usp_reader_fail(&in->body, "a line table describes a file in an unknown form");
        if (in->body.offset == start)
            usp_reader_fail(&in->body, "a line table lists files without names");
    }
}

/* libdwarf allocates for each row, and crashes if that fails. Any byte that could be a special
 * opcode, DW_LNS_copy or DW_LNE_end_sequence counts as a row here. */
static bool has_room_for_rows(usp_span bytes, unsigned opcode_base) {
    enum { BYTES_A_ROW = 320 };
    uint64_t rows = 0;
    for (size_t i = 0; i < bytes.size; i++)
        rows += bytes.data[i] >= opcode_base || bytes.data[i] == 1;
    return usp_has_room(rows * BYTES_A_ROW);
}

bool usp_read_line_header(usp_dwarf *dwarf, uint64_t offset, usp_line_header *header) {
    enum { FIRST_SLOW_OPCODE = 15 }; /* Of an experiment, and each takes a pass over all rows. */
    usp_span lines = dwarf->sections[USP_DEBUG_LINE];
    if (!usp_dwarf_load(dwarf, usp_span_clip(lines, offset, USP_LONGEST_UNIT_HEADER)))
        return false;
    usp_unit_reader in = usp_read_unit_start(lines, offset);
    usp_reader *body = &in.body;
    if (body->span.size > dwarf->line_budget)
        usp_reader_fail(body, "its units share more line tables than the limit");
    if (!usp_dwarf_is_sound(dwarf, body->problem) || !usp_dwarf_load(dwarf, body->span))
        return false;
    dwarf->line_budget -= body->span.size;

    usp_reader_skip(body, in.version == 5 ? 2 : 0); /* The sizes of addresses. */
    uint64_t header_length = usp_read_word(body, in.offset_size);
    header->table = body->span;
    header->program = usp_span_from(usp_span_from(body->span, body->offset), header_length);
    usp_reader_skip(body, in.version >= 4 ? 5 : 4); /* The parameters of special opcodes. */
    unsigned opcode_base = usp_read8(body);
    if (!opcode_base || opcode_base > FIRST_SLOW_OPCODE)
        usp_reader_fail(body, "a line table has unknown opcodes");
    header->operand_counts = usp_read_span(body, opcode_base - 1);
    for (int list = 0; in.version == 5 && list < 2; list++)
        check_list(dwarf, &in);
    if (!body->problem && header->program.size &&
        !has_room_for_rows(usp_span_from(body->span, body->offset), opcode_base))
        usp_reader_fail(body, "out of memory");
    return usp_dwarf_is_sound(dwarf, body->problem);
}

#endif
