#include "base/dict.h"
#include "formats/breakpad/breakpad.h"
#include "symbols/reader.h"

typedef struct {
    usp_breakpad_names *names;
    usp_dict strings; /* Terminated copies, by where the text is in the file. */
    usp_arena arena;
} breakpad_reader;

static const char *string_of(breakpad_reader *reader, usp_span text) {
    if (!text.size)
        return NULL;
    const char *string = usp_dict_pointer(&reader->strings, (uintptr_t)text.data);
    if (!string && (string = usp_arena_text(&reader->arena, text.data, text.size)))
        usp_dict_put_pointer(&reader->strings, (uintptr_t)text.data, string);
    return string;
}

static usp_place place_of(breakpad_reader *reader, const usp_breakpad_place *place) {
    return (usp_place){.name = string_of(reader, place->function),
                       .file = string_of(reader, place->file),
                       .line = place->line};
}

static void locate(void *state, uint64_t address, usp_chain *chain) {
    breakpad_reader *reader = state;
    usp_breakpad_chain found;
    /* A PUBLIC has no size, so it is left to the table, where other bounds can contradict it. */
    if (!usp_breakpad_find_function(reader->names, address, &found))
        return;
    chain->has_function = true;
    chain->line_offset = (uint32_t)(address - found.line_start);
    chain->is_ambiguous = found.is_ambiguous;
    chain->start = found.start;
    chain->count = usp_clamp(found.count, USP_MAX_SYMBOLS);
    for (size_t i = 0; i < chain->count; i++)
        chain->places[i] = place_of(reader, &found.places[i]);
}

static void destroy(void *state) {
    breakpad_reader *reader = state;
    usp_dict_free(&reader->strings);
    usp_arena_free(&reader->arena);
    usp_free(reader);
}

/* A FUNC needs no name here, only to end the PUBLIC before it. */
static void add_symbol(void *context, uint64_t start, uint64_t size, usp_span name,
                       bool is_ambiguous) {
    usp_symbol_table *table = context;
    usp_table_add(
        table,
        (usp_table_entry){.code = {start, size ? start + size : UINT64_MAX, 0},
                          .name = size ? NULL : usp_arena_text(&table->arena, name.data, name.size),
                          .extent = size ? USP_EXTENT_EXACT : USP_EXTENT_PUBLIC,
                          .is_ambiguous = is_ambiguous && !size});
}

void usp_open_breakpad(const usp_image_file *file, usp_debug_reader *reader,
                       usp_symbol_table *table) {
    static const usp_reader_kind kind = {locate, NULL, NULL, destroy};
    breakpad_reader *state = usp_alloc(1, sizeof *state);
    if (!state)
        return;
    state->names = usp_breakpad_index_names(file->image.file, &state->arena);
    if (!state->names) {
        destroy(state);
        return;
    }
    usp_breakpad_each_symbol(state->names, add_symbol, table);
    *reader = (usp_debug_reader){&kind, state, USP_SYMBOLS_BREAKPAD};
}
