/* A unit's functions, inlined calls and call sites. */
#include "symbols/dwarf/units.h"

#if USP_WITH_LIBDWARF

enum { LONGEST_ORIGIN_CHAIN = 8 };

typedef struct {
    usp_dwarf_reader *reader;
    usp_unit *unit;
    usp_call_sites *sites;
} visitor;

static size_t add_scope(void *context, const usp_entry *entry, size_t parent) {
    const visitor *into = context;
    usp_unit *unit = into->unit;
    bool is_inlined = entry->kind == USP_ENTRY_INLINED;
    if ((is_inlined && parent == USP_NO_SCOPE) || unit->scopes.count == USP_NO_SCOPE ||
        !usp_dwarf_check_memory(into->reader, usp_vector_reserve(&unit->scopes, 1)))
        return USP_NO_SCOPE;
    uint32_t index = (uint32_t)unit->scopes.count;
    uint64_t start =
        usp_unit_add_ranges(into->reader, unit, unit->entries, entry, &unit->scope_covers, index);
    if (!start && !is_inlined)
        return USP_NO_SCOPE;
    unit->scopes.items[unit->scopes.count++] = (usp_scope){
        .offset = entry->offset,
        .start = start,
        .parent = is_inlined ? (uint32_t)parent : USP_NO_SCOPE,
        .call_file = entry->fields[USP_FIELD_CALL_FILE].kind == USP_VALUE_NUMBER
                         ? (uint32_t)entry->fields[USP_FIELD_CALL_FILE].number
                         : UINT32_MAX,
        .call_line = (uint32_t)entry->fields[USP_FIELD_CALL_LINE].number,
        .call_column = (uint32_t)entry->fields[USP_FIELD_CALL_COLUMN].number,
    };
    return index;
}

void usp_unit_read_scopes(usp_dwarf_reader *reader, usp_unit *unit) {
    uint64_t root = unit->root_offset;
    unit->entries = reader->dwarf;
    /* Without its split unit, a skeleton may still describe the inlined calls. */
    if (unit->split_name)
        usp_unit_find_split(reader, unit, &root);
    /* With some scopes missing, a line would be put in the wrong function. */
    if (!usp_dwarf_walk(unit->entries, root, USP_ENTRY_INLINED, add_scope,
                        &(visitor){reader, unit, NULL}, USP_NO_SCOPE))
        unit->scopes.count = unit->scope_covers.count = 0;
    usp_intervals_index(unit->scope_covers.items, unit->scope_covers.count, sizeof(usp_cover));
}

/* Scopes are numbered parents first, so the innermost is the highest. */
uint32_t usp_unit_scope_at(const usp_unit *unit, uint64_t address) {
    usp_interval_search search = usp_intervals_at(&unit->scope_covers, address);
    uint32_t innermost = USP_NO_SCOPE;
    for (const usp_cover *cover; (cover = usp_intervals_next(&search));)
        if (innermost == USP_NO_SCOPE || cover->index > innermost)
            innermost = cover->index;
    return innermost;
}

/* Follows a reference, and moves `*owner` to the file that it leads into. */
static bool follow(usp_dwarf_reader *reader, usp_dwarf **owner, usp_value reference,
                   usp_entry *entry) {
    if (reference.kind == USP_VALUE_IN_SUPPLEMENT)
        *owner = usp_dwarf_supplement(reader);
    else if (reference.kind != USP_VALUE_ENTRY)
        return false;
    return *owner && usp_dwarf_entry_at(*owner, reference.number, entry);
}

const usp_names *usp_dwarf_names(usp_dwarf_reader *reader, usp_dwarf *owner, usp_value reference) {
    static const usp_names unknown;
    const usp_dwarf *file =
        reference.kind == USP_VALUE_IN_SUPPLEMENT ? usp_dwarf_supplement(reader) : owner;
    if (!file || reference.kind == USP_VALUE_ABSENT)
        return &unknown;
    /* The entry's place in memory tells it from those of all other files. */
    uint64_t key = (uintptr_t)file->sections[USP_DEBUG_INFO].data + reference.number;
    usp_names *names = usp_dict_pointer(&reader->names, key);
    if (names)
        return names;
    names = usp_arena_alloc(&reader->arena, 1, sizeof *names);
    if (!names || !usp_dict_put_pointer(&reader->names, key, names)) {
        usp_fail_no_memory(usp_dwarf_problem(reader));
        return &unknown;
    }
    usp_entry entry;
    for (int step = 0; step < LONGEST_ORIGIN_CHAIN && !names->linkage &&
                       follow(reader, &owner, reference, &entry);
         step++) {
        names->linkage = usp_dwarf_string(reader, entry.fields[USP_FIELD_LINKAGE_NAME]);
        if (!names->plain)
            names->plain = usp_dwarf_string(reader, entry.fields[USP_FIELD_NAME]);
        if (!names->line)
            names->line = (uint32_t)entry.fields[USP_FIELD_DECL_LINE].number;
        reference = entry.fields[USP_FIELD_ORIGIN];
    }
    return names;
}

static size_t add_call_site(void *context, const usp_entry *entry, size_t is_nested) {
    const visitor *into = context;
    usp_dwarf_reader *reader = into->reader;
    if (is_nested || entry->kind == USP_ENTRY_FUNCTION)
        return true;
    const usp_value *fields = entry->fields;
    /* GNU's extension of DWARF 4 keeps the return address in DW_AT_low_pc. */
    usp_field after = fields[USP_FIELD_RETURN_PC].kind ? USP_FIELD_RETURN_PC : USP_FIELD_LOW_PC;
    uint64_t base = reader->file->image.base;
    uint64_t return_address = usp_unit_address(reader, into->unit, fields[after]);
    uint64_t address = usp_unit_address(reader, into->unit, fields[USP_FIELD_CALL_PC]);
    usp_dwarf *owner = into->unit->entries;
    const usp_names *names = usp_dwarf_names(reader, owner, fields[USP_FIELD_ORIGIN]);
    usp_call_site site = {
        .is_tail = fields[USP_FIELD_TAIL_CALL].number != 0,
        .address = (address ? address : return_address - 1) - base,
        .return_address = return_address - base,
        .target_name = names->linkage ? names->linkage : names->plain,
    };
    /* Scopes are in the order of their entries. A callee in another unit goes by its name. */
    usp_value origin = fields[USP_FIELD_ORIGIN];
    const usp_scope *scopes = into->unit->scopes.items;
    size_t rank = usp_count_up_to(scopes, into->unit->scopes.count, sizeof *scopes, origin.number);
    if (origin.kind == USP_VALUE_ENTRY && rank && scopes[rank - 1].offset == origin.number)
        site.target = scopes[rank - 1].start - base;
    usp_dwarf_check_memory(reader, usp_vector_push(into->sites, site));
    return false;
}

void usp_unit_call_sites(usp_dwarf_reader *reader, usp_unit *unit, const usp_scope *function,
                         usp_call_sites *sites) {
    usp_dwarf_walk(unit->entries, function->offset, USP_ENTRY_CALL_SITE, add_call_site,
                   &(visitor){reader, unit, sites}, false);
}

#endif
