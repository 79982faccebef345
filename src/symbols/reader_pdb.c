#include "formats/pdb/names.h"
#include "symbols/reader.h"

typedef struct {
    usp_pdb_names *names;
    usp_error problem;
} pdb_reader;

static void locate(void *state, uint64_t address, usp_chain *chain) {
    pdb_reader *reader = state;
    usp_pdb_place places[USP_MAX_SYMBOLS];
    chain->count = usp_pdb_locate(reader->names, address, places, USP_COUNT(places), &chain->start);
    chain->has_function = chain->count && places[0].function;
    chain->line_offset = chain->count ? places[0].line_offset : 0;
    for (size_t i = 0; i < chain->count; i++)
        chain->places[i] = (usp_place){.name = places[i].function,
                                       .plain_name = places[i].function,
                                       .file = places[i].file,
                                       .line = places[i].line,
                                       .column = places[i].column};
}

static const usp_error *problem(void *state) {
    pdb_reader *reader = state;
    const char *phrase = usp_pdb_names_problem(reader->names);
    if (phrase && reader->problem.status == USP_OK)
        usp_error_set(&reader->problem, USP_ERROR_FORMAT, "the PDB is damaged: %s", phrase);
    return phrase ? &reader->problem : NULL;
}

static void destroy(void *state) {
    usp_pdb_names_destroy(((pdb_reader *)state)->names);
    usp_free(state);
}

static void add_public(void *table, usp_range code, uint64_t start, const char *name) {
    usp_table_add(table, (usp_table_entry){.code = {code.start, code.end, 0},
                                           .function = start,
                                           .name = usp_table_undecorate(table, name),
                                           .extent = USP_EXTENT_PUBLIC});
}

void usp_open_pdb(const usp_image_file *file, usp_debug_reader *reader, usp_symbol_table *table) {
    static const usp_reader_kind kind = {locate, NULL, problem, destroy};
    pdb_reader *state = usp_alloc(1, sizeof *state);
    if (!state || !(state->names = usp_pdb_names_create(usp_image_pdb(&file->image)))) {
        usp_free(state);
        return;
    }
    table->may_be_folded = true;
    table->has_x86_decoration = file->image.arch->cpu == USP_CPU_X86;
    usp_pdb_each_public(state->names, add_public, table);
    *reader = (usp_debug_reader){
        &kind, state, usp_pdb_has_lines(state->names) ? USP_SYMBOLS_PDB : USP_SYMBOLS_TABLE};
}
