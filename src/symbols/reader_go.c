/* Go's own table goes before DWARF, so that names are those of the runtime's tracebacks. */
#include "formats/go/pclntab.h"
#include "symbols/reader.h"

typedef struct {
    const usp_go_table *table;
    usp_debug_reader dwarf; /* For the C code. May be empty. */
} go_reader;

static void locate(void *state, uint64_t offset, usp_chain *chain) {
    const go_reader *reader = state;
    const usp_go_table *table = reader->table;
    uint64_t address = table->image->base + offset;
    usp_go_function function;
    if (!usp_go_find(table, address, &function) || address >= usp_go_code_end(table, &function)) {
        if (reader->dwarf.kind)
            reader->dwarf.kind->locate(reader->dwarf.state, offset, chain);
        return;
    }
    usp_go_place places[USP_MAX_SYMBOLS];
    chain->count = usp_go_places(table, &function, address, places, USP_COUNT(places));
    chain->has_function = true;
    chain->start = function.code.start - table->image->base;
    for (size_t i = 0; i < chain->count; i++)
        chain->places[chain->count - 1 - i] =
            (usp_place){places[i].function, .file = places[i].file, .line = places[i].line};
}

static const usp_call_sites *call_sites(void *state, uint64_t offset) {
    const go_reader *reader = state;
    usp_go_function function;
    return reader->dwarf.kind && reader->dwarf.kind->call_sites &&
                   !usp_go_find(reader->table, reader->table->image->base + offset, &function)
               ? reader->dwarf.kind->call_sites(reader->dwarf.state, offset)
               : NULL;
}

static const usp_error *problem(void *state) {
    const usp_debug_reader *dwarf = &((const go_reader *)state)->dwarf;
    return dwarf->kind && dwarf->kind->problem ? dwarf->kind->problem(dwarf->state) : NULL;
}

static void destroy(void *state) {
    go_reader *reader = state;
    if (reader->dwarf.kind)
        reader->dwarf.kind->destroy(reader->dwarf.state);
    usp_free(reader);
}

static void add_functions(const usp_go_table *go, usp_symbol_table *table) {
    /* A crafted table could give every function the same long list of frame sizes. */
    uint64_t base = go->image->base, covered = 0;
    for (uint32_t i = 0; i < go->function_count; i++) {
        usp_go_function function;
        if (!usp_go_function_at(go, i, &function) || function.code.start < covered ||
            usp_image_stored(go->image, function.code.start).size <
                function.code.end - function.code.start)
            continue;
        covered = function.code.end;
        uint64_t end = usp_go_code_end(go, &function);
        if (end > function.code.start)
            usp_table_add(table, (usp_table_entry){{function.code.start - base, end - base, 0},
                                                   .name = usp_go_name(go, &function),
                                                   .extent = USP_EXTENT_EXACT});
    }
}

void usp_open_go(const usp_image_file *file, usp_debug_reader *reader, usp_symbol_table *table) {
    static const usp_reader_kind kind = {locate, call_sites, problem, destroy};
    const usp_go_table *go = usp_go_table_of(&file->image);
    go_reader *state = go ? usp_alloc(1, sizeof *state) : NULL;
    if (!state)
        return;
    *state = (go_reader){go, *reader};
    add_functions(go, table);
    *reader = (usp_debug_reader){&kind, state, reader->kind ? reader->source : USP_SYMBOLS_GO};
}
