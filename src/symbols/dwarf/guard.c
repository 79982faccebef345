#include "symbols/dwarf/guard.h"

#if USP_WITH_LIBDWARF

#include "base/alloc.h"
#include "base/dict.h"
#include "base/shortage.h"

#include <dwarf.h>

enum { MOST_ATTRIBUTES = 256, DEEPEST = 1024 };

/* A unit of entries or of lines. */
typedef struct {
    usp_reader body; /* Its offsets count from the start of the unit. */
    unsigned version, offset_size, address_size;
    uint64_t abbreviations;
} unit;

static unit open_unit(usp_span section, uint64_t offset) {
    unit in = {usp_reader_at(usp_span_from(section, offset), 0), .offset_size = 4};
    uint64_t length = usp_read32(&in.body);
    if (length == UINT32_MAX)
        length = usp_read_word(&in.body, in.offset_size = 8);
    if (!length || length > usp_reader_left(&in.body))
        usp_reader_fail(&in.body, "a unit's length does not fit its section");
    else
        in.body.span.size = in.body.offset + (size_t)length;
    in.version = usp_read16(&in.body);
    if (in.version < 2 || in.version > 5)
        usp_reader_fail(&in.body, "a unit has an unknown version");
    return in;
}

static unit open_entries(usp_span info, uint64_t offset) {
    unit in = open_unit(info, offset);
    unsigned type = in.version == 5 ? usp_read8(&in.body) : DW_UT_compile;
    in.address_size = in.version == 5 ? usp_read8(&in.body) : 0;
    in.abbreviations = usp_read_word(&in.body, in.offset_size);
    in.address_size = in.version == 5 ? in.address_size : usp_read8(&in.body);
    if (type != DW_UT_compile && type != DW_UT_partial)
        usp_reader_skip(&in.body, 8);
    if (type == DW_UT_type || type == DW_UT_split_type)
        usp_reader_skip(&in.body, in.offset_size);
    if (in.address_size != 4 && in.address_size != 8)
        usp_reader_fail(&in.body, "a unit has an address size other than 4 or 8");
    return in;
}

static uint64_t read_sized(usp_reader *body, unsigned size) {
    return size == 1 ? usp_read8(body) : size == 2 ? usp_read16(body) : usp_read_word(body, size);
}

/* Returns the value if it is a number. The forms of three bytes are left out: after one that
 * three_bytes.c has not divided, libdwarf could be reading something that has not been checked. */
static uint64_t read_form(unit *in, uint64_t form) {
    enum { UNKNOWN, EMPTY = 3, LEB = 5, TEXT, OFFSET, ADDRESS = 9, BLOCK = 16 };
    static const uint8_t sizes[] = {[DW_FORM_addr] = ADDRESS,
                                    [DW_FORM_addrx] = LEB,
                                    [DW_FORM_addrx1] = 1,
                                    [DW_FORM_addrx2] = 2,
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
                                    [DW_FORM_strx4] = 4,
                                    [DW_FORM_udata] = LEB};
    unsigned size = form < USP_COUNT(sizes) ? sizes[form] : UNKNOWN;
    if (form == DW_FORM_GNU_addr_index || form == DW_FORM_GNU_str_index)
        size = LEB;
    else if (size == ADDRESS || (form == DW_FORM_ref_addr && in->version == 2))
        size = in->address_size;
    else if (size == OFFSET || form == DW_FORM_GNU_ref_alt || form == DW_FORM_GNU_strp_alt)
        size = in->offset_size;

    uint64_t value = 0;
    if (size == UNKNOWN)
        usp_reader_fail(&in->body, "a value has a form that cannot be checked");
    else if (size == TEXT)
        usp_read_string(&in->body);
    else if (size == BLOCK)
        value = 16;
    else if (size != EMPTY)
        value =
            size % BLOCK == LEB ? usp_read_uleb(&in->body) : read_sized(&in->body, size % BLOCK);
    usp_reader_skip(&in->body, size >= BLOCK ? value : 0);
    return value;
}

/* The next attribute of an abbreviation, or 0. */
static uint64_t next_attribute(usp_reader *table, uint64_t *form) {
    uint64_t attribute = usp_read_uleb(table);
    *form = usp_read_uleb(table);
    if (*form == DW_FORM_implicit_const)
        usp_read_sleb(table);
    if (!attribute != !*form)
        usp_reader_fail(table, "an abbreviation has half an attribute");
    return table->problem ? 0 : attribute;
}

/* Moves past the abbreviation whose code has been read, and tells whether it links to siblings. */
static bool skip_abbreviation(usp_reader *table) {
    usp_read_uleb(table);
    usp_read8(table);
    bool has_sibling = false;
    unsigned count = 0;
    for (uint64_t attribute, form; (attribute = next_attribute(table, &form));) {
        has_sibling |= attribute == DW_AT_sibling;
        if (++count > MOST_ATTRIBUTES)
            usp_reader_fail(table, "an entry has more attributes than the limit of 256");
    }
    return has_sibling;
}

/* Each unit gets a copy of its abbreviations up to the root's, though all may share one table. */
const char *usp_guard_roots(usp_span *info, usp_span abbreviations) {
    uint64_t budget = 8 * (info->size + (uint64_t)abbreviations.size) + (8 << 20);
    for (size_t offset = 0; offset < info->size;) {
        unit in = open_entries(*info, offset);
        uint64_t root = usp_read_uleb(&in.body);
        usp_reader table = usp_reader_at(abbreviations, in.abbreviations);
        for (uint64_t code = 0; code != root && (code = usp_read_uleb(&table));)
            skip_abbreviation(&table);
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
static uint64_t read_entry(unit *in, usp_reader table, bool *has_children) {
    usp_read_uleb(&table);
    *has_children = usp_read8(&table);
    uint64_t sibling = 0;
    for (uint64_t attribute, form; (attribute = next_attribute(&table, &form));) {
        if (form == DW_FORM_indirect && (form = usp_read_uleb(&in->body)) == DW_FORM_implicit_const)
            form = 0;
        uint64_t value = read_form(in, form);
        if (attribute == DW_AT_sibling && form != DW_FORM_ref_addr && !sibling)
            sibling = usp_max(value, 1);
    }
    return sibling;
}

/* A link that leads to its own entry is an endless loop, and one into an entry can lead to such. */
static const char *check_links(unit *in, usp_span abbreviations, const usp_dict *places) {
    uint64_t links[DEEPEST]; /* Of the entries that are open. */
    size_t depth = 0;
    while (usp_reader_left(&in->body)) {
        uint64_t code = usp_read_uleb(&in->body), link = 0;
        size_t place = usp_dict_get(places, code);
        bool has_children = false;
        if (place)
            link = read_entry(in, usp_reader_at(abbreviations, place), &has_children);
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
    unit in = open_entries(info, offset);
    usp_reader table = usp_reader_at(abbreviations, in.abbreviations);
    usp_dict places = {0};
    bool has_links = false;
    for (uint64_t code; usp_reader_left(&table) && (code = usp_read_uleb(&table));) {
        if (usp_dict_get(&places, code))
            usp_reader_fail(&table, "two abbreviations have one code");
        if (!usp_dict_put(&places, code, table.offset))
            usp_reader_fail(&table, "out of memory");
        has_links |= skip_abbreviation(&table);
    }
    const char *problem = table.problem ? table.problem
                          : has_links   ? check_links(&in, abbreviations, &places)
                                        : in.body.problem;
    usp_dict_free(&places);
    return problem;
}

/* Version 5's list of directories or files, whose count sizes an allocation. */
static void check_list(unit *in) {
    uint64_t forms[UINT8_MAX];
    unsigned form_count = usp_read8(&in->body);
    for (unsigned i = 0; i < form_count; i++) {
        usp_read_uleb(&in->body);
        forms[i] = usp_read_uleb(&in->body);
    }
    for (uint64_t count = usp_read_uleb(&in->body); count && !in->body.problem; count--) {
        size_t start = in->body.offset;
        for (unsigned i = 0; i < form_count; i++)
            read_form(in, forms[i]);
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
    unit in = open_unit(lines, offset);
    if (in.version == 5) {
        in.address_size = 4;
        usp_reader_skip(&in.body, 2);
    }
    usp_reader_skip(&in.body, in.offset_size + (in.version >= 4 ? 5 : 4));
    unsigned opcode_base = usp_read8(&in.body);
    if (!opcode_base || opcode_base > FIRST_SLOW_OPCODE)
        usp_reader_fail(&in.body, "a line table has unknown opcodes");
    usp_reader_skip(&in.body, opcode_base - 1U);
    for (int list = 0; in.version == 5 && list < 2; list++)
        check_list(&in);
    if (in.body.span.size > *budget)
        usp_reader_fail(&in.body, "its units share more line tables than the limit");
    if (!in.body.problem &&
        !has_room_for_rows(usp_span_from(in.body.span, in.body.offset), opcode_base))
        usp_reader_fail(&in.body, "out of memory");
    *budget -= in.body.problem ? 0 : in.body.span.size;
    return in.body.problem;
}

#endif
