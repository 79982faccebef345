#include "formats/pdb/codeview.h"

enum { S_PUB32 = 0x110e, CONTRIBUTION_SIZE = 28 };
#define CONTRIBUTIONS_WITH_SECTION_INDEX (0xeffe0000 + 20140516)

static void read_modules(usp_pdb_names *names) {
    usp_reader reader = usp_reader_at(names->pdb->modules, 0);
    while (usp_reader_left(&reader)) {
        usp_reader_skip(&reader, 4 + CONTRIBUTION_SIZE + 2);
        usp_cv_module module = {.stream = usp_read16(&reader)};
        module.symbols_size = usp_read32(&reader);
        module.old_lines_size = usp_read32(&reader);
        module.lines_size = usp_read32(&reader);
        usp_reader_skip(&reader, 16);
        usp_read_string(&reader); /* The object file and its archive. */
        usp_read_string(&reader);
        if (reader.problem)
            names->problem = "the list of modules is cut";
        else if (!usp_cv_check_memory(names, usp_vector_push(&names->modules, module)))
            return;
        usp_reader_skip(&reader, -reader.offset % 4);
    }
}

static void read_contributions(usp_pdb_names *names) {
    usp_reader reader = usp_reader_at(names->pdb->contributions, 0);
    size_t size = CONTRIBUTION_SIZE;
    if (usp_read32(&reader) == CONTRIBUTIONS_WITH_SECTION_INDEX)
        size += 4;
    while (usp_reader_left(&reader) >= size) {
        const uint8_t *entry = usp_read_span(&reader, size).data;
        uint64_t start = usp_pdb_code_address(names->pdb, usp_load16(entry), usp_load32(entry + 4));
        usp_cv_contribution piece = {{start, start + usp_load32(entry + 8), 0},
                                     usp_load16(entry + 16)};
        if (start && piece.module >= names->modules.count && names->modules.count)
            names->problem = "code is assigned to a module that is not listed";
        if (start && !usp_cv_check_memory(names, usp_vector_push(&names->contributions, piece)))
            break;
    }
    usp_intervals_index(names->contributions.items, names->contributions.count,
                        sizeof(usp_cv_contribution));
}

usp_pdb_names *usp_pdb_names_create(const usp_pdb *pdb) {
    usp_pdb_names *names = usp_alloc(1, sizeof *names);
    if (!names)
        return NULL;
    names->pdb = pdb;
    names->unparsed = pdb->msf.file.size;
    names->strings = usp_pdb_strings(pdb, &names->arena, &names->problem);
    read_modules(names);
    read_contributions(names);
    return names;
}

void usp_pdb_names_destroy(usp_pdb_names *names) {
    if (!names)
        return;
    for (size_t i = 0; i < names->modules.count; i++) {
        usp_free(names->modules.items[i].procedures.items);
        usp_free(names->modules.items[i].lines.items);
        usp_free(names->modules.items[i].inlinees.items);
    }
    usp_free(names->modules.items);
    usp_free(names->contributions.items);
    usp_free(names->types.offsets.items);
    usp_free(names->ids.offsets.items);
    usp_arena_free(&names->arena);
    usp_free(names);
}

const char *usp_pdb_names_problem(const usp_pdb_names *names) {
    return names->problem;
}

bool usp_pdb_has_lines(const usp_pdb_names *names) {
    for (size_t i = 0; i < names->modules.count; i++)
        if (names->modules.items[i].lines_size)
            return true;
    return false;
}

static const usp_cv_contribution *contribution_at(const usp_pdb_names *names, uint64_t source) {
    usp_interval_search search = usp_intervals_at(&names->contributions, source);
    return usp_intervals_next(&search);
}

size_t usp_pdb_locate(usp_pdb_names *names, uint64_t address, usp_pdb_place *places,
                      size_t capacity, uint64_t *start) {
    uint64_t source = usp_omap_translate(names->pdb->to_source, address, NULL);
    const usp_cv_contribution *contribution = contribution_at(names, source);
    if (!contribution || contribution->module >= names->modules.count || !capacity)
        return 0;
    usp_cv_module *module = &names->modules.items[contribution->module];
    usp_cv_parse_module(names, module);

    usp_interval_search search = usp_intervals_at(&module->procedures, source);
    const usp_cv_procedure *procedure = usp_intervals_next(&search);
    search = usp_intervals_at(&module->lines, source);
    const usp_cv_line *line = usp_intervals_next(&search);
    places[0] = (usp_pdb_place){0};
    *start = 0;
    if (line)
        places[0] = (usp_pdb_place){NULL, usp_cv_file_name(names, module, line->file), line->line,
                                    line->column, (uint32_t)(source - line->code.start)};
    if (!procedure)
        return line != NULL;
    places[0].function = procedure->name;
    *start = usp_omap_translate(names->pdb->from_source, procedure->entry, NULL);
    return 1 + usp_cv_inlined_calls(names, module, procedure, source, places + 1, capacity - 1);
}

typedef struct {
    usp_interval code;
    const char *name;
} public_symbol;

typedef USP_VECTOR(public_symbol) public_symbols;

/* Each reaches to the next one, or to the end of its section or of what its object file
 * contributed. */
static void bound_publics(const usp_pdb_names *names, public_symbols *publics) {
    usp_sort_by_key(publics->items, publics->count, sizeof(public_symbol));
    uint64_t next = UINT32_MAX;
    for (size_t i = publics->count; i-- > 0;) {
        usp_interval *code = &publics->items[i].code;
        const usp_cv_contribution *contribution = contribution_at(names, code->start);
        code->end = usp_min(usp_min(code->end, next), contribution ? contribution->code.end : next);
        if (i && publics->items[i - 1].code.start < code->start)
            next = code->start;
    }
}

static public_symbols read_publics(usp_pdb_names *names) {
    const usp_pdb *pdb = names->pdb;
    usp_reader records = usp_reader_at(
        usp_msf_stream(&pdb->msf, pdb->symbols_stream, UINT32_MAX, &names->arena, &names->problem),
        0);
    public_symbols publics = {0};
    for (usp_cv_record record; usp_cv_next_record(&records, &record);) {
        if (record.kind != S_PUB32)
            continue;
        usp_reader_skip(&record.fields, 4);
        uint32_t offset = usp_read32(&record.fields);
        usp_range section = usp_pdb_code_section(pdb, usp_read16(&record.fields));
        public_symbol symbol = {{section.start + offset, section.end, 0},
                                usp_read_string(&record.fields)};
        if (section.start && symbol.name[0] &&
            !usp_cv_check_memory(names, usp_vector_push(&publics, symbol)))
            break;
    }
    bound_publics(names, &publics);
    return publics;
}

void usp_pdb_each_public(usp_pdb_names *names,
                         void (*visit)(void *context, usp_range code, uint64_t start,
                                       const char *name),
                         void *context) {
    usp_span omap = names->pdb->from_source;
    public_symbols publics = read_publics(names);
    /* Only aliases overlap, so a real file has few more pieces than names and blocks. */
    size_t budget = 4 * (publics.count + omap.size / 8);
    for (size_t i = 0; i < publics.count; i++) {
        const public_symbol *symbol = &publics.items[i];
        uint64_t start = usp_omap_translate(omap, symbol->code.start, NULL);
        usp_range block;
        for (uint64_t at = symbol->code.start; at < symbol->code.end && budget; at = block.end) {
            uint64_t moved = usp_omap_translate(omap, at, &block);
            uint64_t size = usp_min(block.end, symbol->code.end) - at;
            if (moved)
                visit(context, (usp_range){moved, moved + size}, start ? start : moved,
                      symbol->name);
            budget--;
        }
    }
    usp_free(publics.items);
}
