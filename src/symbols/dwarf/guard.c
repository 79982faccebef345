#include "symbols/dwarf/guard.h"

#if USP_WITH_LIBDWARF

#include "base/alloc.h"
#include "base/dict.h"
#include "base/out_of_memory.h"
#include "symbols/dwarf/raw.h"

#include <dwarf.h>

enum { MOST_ATTRIBUTES = 256, DEEPEST = 1024 };

/* After a form of three bytes that three_bytes.c has not divided, libdwarf could be reading
 * something that has not been checked. */
static void refuse_three_bytes(usp_raw_unit *in, uint64_t form) {
    if (form == DW_FORM_strx3 || form == DW_FORM_addrx3)
        usp_reader_fail(&in->body, "a value has a form that cannot be checked");
}

/* Moves past an abbreviation's attributes, and tells whether it links to siblings. */
static bool skip_attributes(usp_reader *table) {
    bool has_sibling = false;
    unsigned count = 0;
    for (usp_raw_attribute attribute; usp_read_attribute(table, &attribute);) {
        has_sibling |= attribute.name == DW_AT_sibling;
        if (++count > MOST_ATTRIBUTES)
            usp_reader_fail(table, "an entry has more attributes than the limit of 256");
    }
    return has_sibling;
}

/* Each unit gets a copy of its abbreviations up to the root's, though all may share one table. */
const char *usp_guard_roots(const usp_file *storage, usp_span *info, usp_span abbreviations) {
    uint64_t budget = 8 * (info->size + (uint64_t)abbreviations.size) + (8 << 20);
    for (size_t offset = 0; offset < info->size;) {
        if (!usp_file_load_part(storage, *info, offset, USP_LONGEST_UNIT_HEADER).size) {
            info->size = offset;
            return "a unit can no longer be read";
        }
        usp_raw_unit in = usp_raw_entries(*info, offset);
        uint64_t root = usp_read_uleb(&in.body);
        usp_reader table = usp_reader_at(abbreviations, in.abbreviations);
        for (uint64_t code = 0; code != root && (code = usp_read_abbreviation(&table).code);)
            skip_attributes(&table);
        uint64_t cost = table.offset - in.abbreviations;
        if (cost > budget)
            usp_reader_fail(&table, "its units share more abbreviations than the limit");
        if (in.body.problem || table.problem) {
            /* Linkers pad the section with zeros. */
            bool is_padding = info->size - offset < 4 || !usp_load32(info->data + offset);
            info->size = offset;
            return is_padding ? NULL : in.body.problem ? in.body.problem : table.problem;
        }
        budget -= cost;
        offset += in.body.span.size;
    }
    return NULL;
}

/* Reads an entry whose abbreviation is at `table`, and returns its link to its sibling, or 0. */
static uint64_t read_entry(usp_raw_unit *in, usp_reader table, bool *has_children) {
    *has_children = usp_read_abbreviation(&table).has_children;
    uint64_t sibling = 0;
    for (usp_raw_attribute attribute; usp_read_attribute(&table, &attribute);) {
        uint64_t value = usp_read_value(in, &attribute);
        refuse_three_bytes(in, attribute.form);
        if (attribute.name == DW_AT_sibling && attribute.form != DW_FORM_ref_addr && !sibling)
            sibling = usp_max(value, 1);
    }
    return sibling;
}

/* A link that leads to its own entry is an endless loop, and one into an entry can lead to such. */
static const char *check_links(usp_raw_unit *in, usp_span abbreviations, const usp_dict *places) {
    uint64_t links[DEEPEST]; /* Of the entries that are open. */
    size_t depth = 0;
    while (usp_reader_left(&in->body)) {
        uint64_t code = usp_read_uleb(&in->body), link = 0;
        size_t place = usp_dict_get(places, code);
        bool has_children = false;
        if (place)
            link = read_entry(in, usp_reader_at(abbreviations, place - 1), &has_children);
        else if (code)
            return "an entry has no abbreviation";
        else if (depth)
            link = links[--depth];
        if (has_children && depth == DEEPEST)
            return "entries nest deeper than the limit of 1,024";
        if (has_children)
            links[depth++] = link;
        else if (link && link != in->body.offset)
            return "an entry's link to its sibling leads elsewhere";
    }
    while (depth)
        if (links[--depth] && links[depth] != in->body.offset)
            return "an entry's link to its sibling leads elsewhere";
    return in->body.problem;
}

const char *usp_guard_entries(usp_span info, usp_span abbreviations, uint64_t offset) {
    usp_raw_unit in = usp_raw_entries(info, offset);
    usp_reader table = usp_reader_at(abbreviations, in.abbreviations);
    usp_dict places = {0}; /* The offset of each abbreviation, plus one. */
    bool has_links = false;
    while (usp_reader_left(&table)) {
        size_t place = table.offset + 1;
        uint64_t code = usp_read_abbreviation(&table).code;
        if (!code)
            break;
        if (usp_dict_get(&places, code))
            usp_reader_fail(&table, "two abbreviations have one code");
        if (!usp_dict_put(&places, code, place))
            usp_reader_fail(&table, "out of memory");
        has_links |= skip_attributes(&table);
    }
    const char *problem = table.problem ? table.problem
                          : has_links   ? check_links(&in, abbreviations, &places)
                                        : in.body.problem;
    usp_dict_free(&places);
    return problem;
}

/* Version 5's list of directories or files, whose count sizes an allocation. */
static void check_list(usp_raw_unit *in) {
    uint64_t forms[UINT8_MAX];
    unsigned form_count = usp_read8(&in->body);
    for (unsigned i = 0; i < form_count; i++) {
        usp_read_uleb(&in->body);
        forms[i] = usp_read_uleb(&in->body);
    }
    for (uint64_t count = usp_read_uleb(&in->body); count && !in->body.problem; count--) {
        size_t start = in->body.offset;
        for (unsigned i = 0; i < form_count; i++) {
            refuse_three_bytes(in, forms[i]);
            usp_read_form(in, forms[i]);
        }
        if (in->body.offset == start)
            usp_reader_fail(&in->body, "a line table lists files without names");
    }
}

/* libdwarf allocates for each row, and crashes if that fails. Any byte that could be a special
 * opcode, DW_LNS_copy or DW_LNE_end_sequence counts as a row here. */
static bool has_room_for_rows(usp_span program, unsigned opcode_base) {
    enum { BYTES_A_ROW = 320 };
    uint64_t rows = 0;
    for (size_t i = 0; i < program.size; i++)
        rows += program.data[i] >= opcode_base || program.data[i] == 1;
    return usp_has_room(rows * BYTES_A_ROW);
}

const char *usp_guard_lines(usp_span lines, uint64_t offset, uint64_t *budget) {
    enum { FIRST_SLOW_OPCODE = 15 }; /* Of an experiment, and each takes a pass over all rows. */
    usp_raw_lines table = usp_raw_line_table(lines, offset);
    usp_raw_unit in = table.unit;
    if (!table.opcode_base || table.opcode_base > FIRST_SLOW_OPCODE)
        usp_reader_fail(&in.body, "a line table has unknown opcodes");
    for (int list = 0; in.version == 5 && list < 2; list++)
        check_list(&in);
    if (in.body.span.size > *budget)
        usp_reader_fail(&in.body, "its units share more line tables than the limit");
    if (!in.body.problem &&
        !has_room_for_rows(usp_span_from(in.body.span, in.body.offset), table.opcode_base))
        usp_reader_fail(&in.body, "out of memory");
    *budget -= in.body.problem ? 0 : in.body.span.size;
    return in.body.problem;
}

#endif
