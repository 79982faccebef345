#include "symbols/dwarf/entries.h"

#if USP_WITH_LIBDWARF

#include "base/sorted.h"
#include "symbols/dwarf/abbreviations.h"

#include <dwarf.h>

enum { DEEPEST_NESTING = 512 };

static usp_field field_of(uint64_t attribute) {
    switch (attribute) {
    case DW_AT_name:
        return USP_FIELD_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return USP_FIELD_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
    case DW_AT_call_origin:
        return USP_FIELD_ORIGIN;
    case DW_AT_sibling:
        return USP_FIELD_SIBLING;
    case DW_AT_declaration:
        return USP_FIELD_DECLARATION;
    case DW_AT_decl_line:
        return USP_FIELD_DECL_LINE;
    case DW_AT_low_pc:
        return USP_FIELD_LOW_PC;
    case DW_AT_high_pc:
        return USP_FIELD_HIGH_PC;
    case DW_AT_ranges:
        return USP_FIELD_RANGES;
    case DW_AT_call_file:
        return USP_FIELD_CALL_FILE;
    case DW_AT_call_line:
        return USP_FIELD_CALL_LINE;
    case DW_AT_call_column:
        return USP_FIELD_CALL_COLUMN;
    case DW_AT_call_pc:
        return USP_FIELD_CALL_PC;
    case DW_AT_call_return_pc:
        return USP_FIELD_RETURN_PC;
    case DW_AT_call_tail_call:
    case DW_AT_GNU_tail_call:
        return USP_FIELD_TAIL_CALL;
    case DW_AT_comp_dir:
        return USP_FIELD_DIRECTORY;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return USP_FIELD_SPLIT_NAME;
    case DW_AT_stmt_list:
        return USP_FIELD_LINE_TABLE;
    case DW_AT_GNU_dwo_id:
        return USP_FIELD_SPLIT_ID;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return USP_FIELD_ADDR_BASE;
    case DW_AT_rnglists_base:
    case DW_AT_GNU_ranges_base:
        return USP_FIELD_RANGES_BASE;
    case DW_AT_str_offsets_base:
        return USP_FIELD_STR_OFFSETS_BASE;
    default:
        return USP_FIELD_COUNT;
    }
}

static usp_entry_kind kind_of(uint64_t tag) {
    switch (tag) {
    case DW_TAG_compile_unit:
    case DW_TAG_skeleton_unit:
        return USP_ENTRY_UNIT;
    case DW_TAG_subprogram:
        return USP_ENTRY_FUNCTION;
    case DW_TAG_inlined_subroutine:
        return USP_ENTRY_INLINED;
    case DW_TAG_call_site:
    case DW_TAG_GNU_call_site:
        return USP_ENTRY_CALL_SITE;
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type: /* The functions of lambdas and local classes are defined in types. */
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_interface_type:
        return USP_ENTRY_CONTAINER;
    default:
        return USP_ENTRY_OTHER;
    }
}

/* A position in a unit. */
typedef struct {
    usp_dwarf *dwarf;
    usp_unit_reader unit;
    uint64_t abbreviations; /* The offset of its table. */
    uint64_t split_id;
    size_t root;
} cursor;

/* Stands at the unit's root, of which nothing is loaded yet. */
static cursor open_unit(usp_dwarf *dwarf, size_t index) {
    usp_span info = dwarf->sections[USP_DEBUG_INFO];
    uint64_t start = dwarf->units.items[index];
    if (!usp_dwarf_load(dwarf, usp_span_clip(info, start, USP_LONGEST_UNIT_HEADER)))
        info.size = 0;
    cursor at = {dwarf, .unit = usp_read_unit_start(info, start)};
    usp_reader *body = &at.unit.body;
    unsigned type = DW_UT_compile;
    if (at.unit.version == 5) {
        type = usp_read8(body);
        at.unit.address_size = usp_read8(body);
        at.abbreviations = usp_read_word(body, at.unit.offset_size);
    } else {
        at.abbreviations = usp_read_word(body, at.unit.offset_size);
        at.unit.address_size = usp_read8(body);
    }
    if (type != DW_UT_compile && type != DW_UT_partial)
        at.split_id = usp_read64(body);
    if (type == DW_UT_type || type == DW_UT_split_type)
        usp_reader_skip(body, at.unit.offset_size);
    if (at.unit.address_size != 4 && at.unit.address_size != 8)
        usp_reader_fail(body, "a unit has an address size other than 4 or 8");
    at.root = body->offset;
    return at;
}

/* Loads the unit that holds `offset`, and stands there. */
static bool open_entry(usp_dwarf *dwarf, uint64_t offset, cursor *at) {
    size_t rank = usp_count_up_to(dwarf->units.items, dwarf->units.count, sizeof(uint64_t), offset);
    if (!rank)
        return false;
    *at = open_unit(dwarf, rank - 1);
    usp_reader_seek(&at->unit.body, offset - at->unit.start);
    return usp_dwarf_load(dwarf, at->unit.body.span);
}

static usp_value read_attribute_value(usp_unit_reader *unit, const usp_attribute *attribute) {
    if (attribute->form == DW_FORM_implicit_const)
        return (usp_value){USP_VALUE_NUMBER, attribute->constant, NULL};
    bool is_indirect = attribute->form == DW_FORM_indirect;
    return usp_read_value(unit, is_indirect ? usp_read_uleb(&unit->body) : attribute->form);
}

/* False at the end of a list of children, which the end of the unit also is, and after damage. */
static bool read_entry(cursor *at, usp_entry *entry) {
    usp_reader *body = &at->unit.body;
    uint64_t offset = at->unit.start + body->offset;
    uint64_t code = usp_reader_left(body) ? usp_read_uleb(body) : 0;
    if (!code)
        return false;
    usp_reader abbreviation = usp_find_abbreviation(at->dwarf, at->abbreviations, code);
    *entry = (usp_entry){.offset = offset, .kind = kind_of(usp_read_uleb(&abbreviation))};
    entry->has_children = usp_read8(&abbreviation);
    for (usp_attribute attribute; usp_read_attribute(&abbreviation, &attribute);) {
        usp_value value = read_attribute_value(&at->unit, &attribute);
        usp_field field = field_of(attribute.name);
        if (field != USP_FIELD_COUNT)
            entry->fields[field] = value;
    }
    if (abbreviation.problem)
        usp_reader_fail(body, abbreviation.problem);
    return !body->problem;
}

/* Loads no more than `limit` bytes of the unit. */
static bool read_root(cursor *at, size_t limit, usp_entry *root) {
    at->unit.body.span = usp_span_clip(at->unit.body.span, 0, limit);
    return usp_dwarf_load(at->dwarf, at->unit.body.span) && read_entry(at, root);
}

bool usp_dwarf_root(usp_dwarf *dwarf, size_t index, usp_unit_header *header, usp_entry *root) {
    enum { USUAL_ROOT = 512 };
    cursor at = open_unit(dwarf, index), first_try = at;
    if (!read_root(&first_try, USUAL_ROOT, root) && !read_root(&at, SIZE_MAX, root)) {
        usp_dwarf_is_sound(dwarf, at.unit.body.problem);
        return false;
    }
    const usp_value *fields = root->fields;
    *header = (usp_unit_header){
        .version = at.unit.version,
        .address_size = at.unit.address_size,
        .offset_size = at.unit.offset_size,
        .split_id = at.unit.version == 5 ? at.split_id : fields[USP_FIELD_SPLIT_ID].number,
        .addr_base = fields[USP_FIELD_ADDR_BASE].number,
        .ranges_base = fields[USP_FIELD_RANGES_BASE].number,
        .line_table = fields[USP_FIELD_LINE_TABLE],
    };
    return root->kind == USP_ENTRY_UNIT;
}

/* The offset in .debug_str that an index stands for, or one past any section. */
static uint64_t indexed_string(cursor at, uint64_t index) {
    usp_entry root;
    usp_reader_seek(&at.unit.body, at.root);
    if (!read_entry(&at, &root))
        return UINT64_MAX;
    /* A split unit gives no base: it has the whole section, after the header of version 5. */
    unsigned size = at.unit.offset_size, header_size = at.unit.version == 5 ? 2 * size : 0;
    usp_value base = root.fields[USP_FIELD_STR_OFFSETS_BASE];
    usp_reader slot = usp_reader_at(at.dwarf->sections[USP_DEBUG_STR_OFFSETS],
                                    (base.kind ? base.number : header_size) + index * size);
    uint64_t offset = usp_read_word(&slot, size);
    return slot.problem ? UINT64_MAX : offset;
}

static void look_up_string(const cursor *at, usp_value *value) {
    if (value->kind == USP_VALUE_STRING_INDEX)
        *value = (usp_value){USP_VALUE_IN_STR, indexed_string(*at, value->number), NULL};
    if (value->kind != USP_VALUE_IN_STR && value->kind != USP_VALUE_IN_LINE_STR)
        return;
    const char *string = usp_dwarf_string_at(
        at->dwarf, value->kind == USP_VALUE_IN_STR ? USP_DEBUG_STR : USP_DEBUG_LINE_STR,
        value->number);
    *value = (usp_value){string ? USP_VALUE_STRING : USP_VALUE_ABSENT, 0, string};
}

bool usp_dwarf_entry_at(usp_dwarf *dwarf, uint64_t offset, usp_entry *entry) {
    cursor at;
    if (!open_entry(dwarf, offset, &at))
        return false;
    bool is_there = read_entry(&at, entry);
    for (size_t i = 0; is_there && i < USP_FIELD_COUNT; i++)
        look_up_string(&at, &entry->fields[i]);
    return usp_dwarf_is_sound(dwarf, at.unit.body.problem) && is_there;
}

/* Goes to the sibling of the entry that was just read, if it says where that is. */
static bool follow_sibling(cursor *at, const usp_entry *entry) {
    usp_value sibling = entry->fields[USP_FIELD_SIBLING];
    if (sibling.kind != USP_VALUE_ENTRY)
        return false;
    if (sibling.number < at->unit.start + at->unit.body.offset)
        usp_reader_fail(&at->unit.body, "an entry's link to its sibling leads backward");
    usp_reader_seek(&at->unit.body, sibling.number - at->unit.start);
    return true;
}

/* Overwrites `entry`, which is the parent. */
static void skip_children(cursor *at, usp_entry *entry) {
    for (size_t depth = !follow_sibling(at, entry); depth;) {
        if (!read_entry(at, entry))
            depth--;
        else if (entry->has_children && !follow_sibling(at, entry))
            depth++;
    }
}

typedef struct {
    cursor at;
    usp_entry_kind wanted;
    usp_entry_fn visit;
    void *context;
    usp_entry entry; /* Too large for each level of the recursion to have its own. */
} walk;

static bool is_function_with_code(const usp_entry *entry) {
    return entry->kind == USP_ENTRY_FUNCTION &&
           (entry->fields[USP_FIELD_LOW_PC].kind || entry->fields[USP_FIELD_RANGES].kind);
}

static bool may_hold_code(const usp_entry *entry) {
    if (entry->kind == USP_ENTRY_FUNCTION)
        return !entry->fields[USP_FIELD_DECLARATION].number;
    return entry->kind == USP_ENTRY_INLINED || entry->kind == USP_ENTRY_CONTAINER;
}

static void walk_children(walk *state, size_t parent, unsigned depth) {
    usp_entry *entry = &state->entry;
    while (read_entry(&state->at, entry)) {
        size_t token = parent;
        if (entry->kind == state->wanted || is_function_with_code(entry))
            token = state->visit(state->context, entry, parent);
        if (entry->has_children && may_hold_code(entry) && depth < DEEPEST_NESTING)
            walk_children(state, token, depth + 1);
        else if (entry->has_children)
            skip_children(&state->at, entry);
    }
}

bool usp_dwarf_walk(usp_dwarf *dwarf, uint64_t offset, usp_entry_kind wanted, usp_entry_fn visit,
                    void *context, size_t token) {
    walk state = {.wanted = wanted, .visit = visit, .context = context};
    if (!open_entry(dwarf, offset, &state.at))
        return false;
    if (read_entry(&state.at, &state.entry) && state.entry.has_children)
        walk_children(&state, token, 0);
    return usp_dwarf_is_sound(dwarf, state.at.unit.body.problem);
}

#endif
