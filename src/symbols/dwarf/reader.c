#include "symbols/dwarf/units.h"

#if USP_WITH_LIBDWARF

#include "base/folder.h"
#include "base/out_of_memory.h"
#include "symbols/dwarf/inflated.h"

static void parse(usp_dwarf_reader *reader, usp_unit *unit, bool wants_lines) {
    usp_entry root;
    if (!unit->has_scopes && usp_dwarf_entry_at(reader->dwarf, unit->root_offset, &root)) {
        unit->directory = usp_dwarf_string(reader, root.fields[USP_FIELD_DIRECTORY]);
        unit->split_name = usp_dwarf_string(reader, root.fields[USP_FIELD_SPLIT_NAME]);
        usp_unit_read_scopes(reader, unit);
    }
    if (!unit->has_lines && wants_lines)
        usp_unit_read_lines(reader, unit);
    unit->has_scopes = true;
    unit->has_lines |= wants_lines;
}

/* A root need not say where the unit's code is. Its lines then do. */
static void cover_by_lines(usp_dwarf_reader *reader, usp_unit *unit, uint32_t index) {
    usp_unit_read_lines(reader, unit);
    for (size_t i = 0; i < unit->sequences.count; i++) {
        usp_cover cover = {unit->sequences.items[i].code, index, 0};
        usp_dwarf_check_memory(reader, usp_vector_push(&reader->unit_covers, cover));
    }
    unit->rows.count = unit->sequences.count = 0;
}

/* NULL for one that is no compilation unit. */
static usp_unit *read_unit(usp_dwarf_reader *reader, uint32_t index, usp_entry *root) {
    usp_unit_header header;
    if (index >= reader->dwarf->units.count || !usp_dwarf_root(reader->dwarf, index, &header, root))
        return NULL;
    usp_unit *unit = usp_arena_alloc(&reader->arena, 1, sizeof *unit);
    if (!unit || !usp_dict_put_pointer(&reader->units, (uint64_t)index + 1, unit)) {
        usp_dwarf_check_memory(reader, false);
        return NULL;
    }
    *unit = (usp_unit){.header = header, .root_offset = root->offset};
    unit->base_address = usp_unit_address(reader, unit, root->fields[USP_FIELD_LOW_PC]);
    return unit;
}

static void index_units(usp_dwarf_reader *reader) {
    usp_oom_mark mark = usp_mark_oom();
    bool is_indexed = usp_open_inflated(reader);
    if (!is_indexed)
        reader->dwarf = usp_dwarf_open(&reader->file->image, false, &reader->problem);
    if (!usp_dwarf_check_memory(reader, reader->dwarf &&
                                            usp_list_code(&reader->file->image, &reader->code)))
        return;
    usp_dwarf_allow_ranges(reader, reader->dwarf);
    if (is_indexed)
        return;
    for (uint32_t i = 0; i < reader->dwarf->units.count; i++) {
        usp_entry root;
        usp_unit *unit = read_unit(reader, i, &root);
        if (unit && (root.fields[USP_FIELD_RANGES].kind || root.fields[USP_FIELD_HIGH_PC].kind))
            usp_unit_add_ranges(reader, unit, reader->dwarf, &root, &reader->unit_covers, i);
        else if (unit)
            cover_by_lines(reader, unit, i);
    }
    usp_intervals_index(reader->unit_covers.items, reader->unit_covers.count, sizeof(usp_cover));
    if (!usp_oom_since(mark))
        usp_keep_inflated(reader);
}

/* Several units can claim a function that each had a copy of; linkers keep the first. */
static usp_unit *unit_at(usp_dwarf_reader *reader, uint64_t address, bool wants_lines) {
    if (!reader->is_indexed)
        index_units(reader);
    reader->is_indexed = true;
    usp_interval_search search = usp_intervals_at(&reader->unit_covers, address);
    uint32_t first = UINT32_MAX;
    for (const usp_cover *cover; (cover = usp_intervals_next(&search));)
        first = cover->index < first ? cover->index : first;
    if (first == UINT32_MAX)
        return NULL;
    usp_entry root;
    usp_unit *unit = usp_dict_pointer(&reader->units, (uint64_t)first + 1);
    if (unit || (unit = read_unit(reader, first, &root)))
        parse(reader, unit, wants_lines);
    return unit;
}

static size_t depth_of(const usp_unit *unit, uint32_t index) {
    size_t depth = 0;
    for (; index != USP_NO_SCOPE; index = unit->scopes.items[index].parent)
        depth++;
    return depth;
}

static void locate(void *state, uint64_t offset, usp_chain *chain) {
    usp_dwarf_reader *reader = state;
    uint64_t base = reader->file->image.base;
    usp_unit *unit = unit_at(reader, base + offset, chain->wants_lines);
    if (!unit)
        return;
    const usp_line_row *row = chain->wants_lines ? usp_unit_row_at(unit, base + offset) : NULL;
    usp_place place = {0};
    if (row)
        place = (usp_place){.file = usp_unit_file(reader, unit, row->file),
                            .line = row->line,
                            .column = row->column,
                            .discriminator = row->discriminator};
    chain->line_offset = row ? (uint32_t)(base + offset - row->address) : 0;
    uint32_t index = usp_unit_scope_at(unit, base + offset);
    size_t depth = depth_of(unit, index);
    chain->has_function = depth > 0;
    chain->count = depth ? usp_clamp(depth, USP_MAX_SYMBOLS) : row != NULL;
    chain->places[0] = place;
    while (depth--) {
        usp_scope *scope = &unit->scopes.items[index];
        if (!scope->names)
            scope->names = usp_dwarf_names(reader, unit->entries,
                                           (usp_value){USP_VALUE_ENTRY, scope->offset, NULL});
        place.start_line = scope->names->line;
        place.plain_name = scope->names->plain;
        place.name = scope->names->linkage ? scope->names->linkage : scope->names->plain;
        if (depth < USP_MAX_SYMBOLS)
            chain->places[depth] = place;
        chain->start = scope->start - base;
        index = scope->parent;
        if (depth)
            place = (usp_place){.file = usp_unit_file(reader, unit, scope->call_file),
                                .line = scope->call_line,
                                .column = scope->call_column};
    }
}

static const usp_call_sites *call_sites(void *state, uint64_t offset) {
    usp_dwarf_reader *reader = state;
    uint64_t address = reader->file->image.base + offset;
    usp_unit *unit = unit_at(reader, address, false);
    uint32_t index = unit ? usp_unit_scope_at(unit, address) : USP_NO_SCOPE;
    if (index == USP_NO_SCOPE)
        return NULL;
    while (unit->scopes.items[index].parent != USP_NO_SCOPE)
        index = unit->scopes.items[index].parent;
    const usp_scope *function = &unit->scopes.items[index];
    usp_call_sites *sites = usp_dict_pointer(&reader->call_sites, (uintptr_t)function);
    if (sites)
        return sites;
    sites = usp_arena_alloc(&reader->arena, 1, sizeof *sites);
    if (!sites || !usp_dict_put_pointer(&reader->call_sites, (uintptr_t)function, sites))
        return NULL;
    usp_unit_call_sites(reader, unit, function, sites);
    return sites;
}

static const usp_error *problem(void *state) {
    const usp_dwarf_reader *reader = state;
    return reader->problem.status == USP_OK ? NULL : &reader->problem;
}

static void destroy(void *state) {
    usp_dwarf_reader *reader = state;
    for (size_t i = 0; i < reader->units.capacity; i++) {
        const usp_unit *unit = (void *)reader->units.slots[i].value;
        if (unit && unit->entries != reader->dwarf)
            usp_dwarf_close(unit->entries);
    }
    for (size_t i = 0; i < reader->units.capacity; i++) {
        usp_unit *unit = (void *)reader->units.slots[i].value;
        if (!unit)
            continue;
        usp_linked_file_close(&unit->split);
        usp_free(unit->scopes.items);
        usp_free(unit->scope_covers.items);
        usp_free(unit->rows.items);
        usp_free(unit->sequences.items);
        usp_free(unit->files.items);
    }
    usp_linked_file_close(&reader->supplement);
    usp_linked_file_close(&reader->package);
    usp_dwarf_close(reader->dwarf);
    usp_close_derived(&reader->inflated);
    usp_dict_free(&reader->units);
    usp_free(reader->unit_covers.items);
    usp_free(reader->code.items);
    for (size_t i = 0; i < reader->call_sites.capacity; i++) {
        const usp_call_sites *sites = (void *)reader->call_sites.slots[i].value;
        if (sites)
            usp_free(sites->items);
    }
    usp_dict_free(&reader->call_sites);
    usp_dict_free(&reader->names);
    usp_dict_free(&reader->split_files);
    usp_arena_free(&reader->arena);
    usp_free(reader);
}

static const char *resolved(usp_dwarf_reader *reader, const char *path) {
    char *absolute = usp_path_resolve(path);
    const char *kept = usp_arena_string(&reader->arena, absolute ? absolute : path);
    usp_free(absolute);
    return kept ? kept : "";
}

usp_status usp_open_dwarf(const usp_image_file *file, const char *binary_path,
                          usp_provider provider, usp_debug_reader *reader, usp_error *error) {
    static const usp_reader_kind kind = {locate, call_sites, problem, destroy};
    usp_dwarf_reader *state = usp_alloc(1, sizeof *state);
    if (!state)
        return usp_fail_no_memory(error);
    state->file = file;
    state->provider = provider;
    state->path = resolved(state, file->path);
    state->binary_path = resolved(state, binary_path);
    *reader = (usp_debug_reader){&kind, state, USP_SYMBOLS_DWARF};
    return USP_OK;
}

#else

usp_status usp_open_dwarf(const usp_image_file *file, const char *binary_path,
                          usp_provider provider, usp_debug_reader *reader, usp_error *error) {
    (void)file;
    (void)binary_path;
    (void)provider;
    (void)reader;
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "has DWARF, but this build has no libdwarf");
}

#endif
