/* A .sym file's names: FUNC with its line and INLINE records, and PUBLIC. */
#include "formats/breakpad/breakpad.h"

#include "formats/breakpad/records.h"

enum { FUNCTIONS, PUBLICS, FILES, ORIGINS, KIND_COUNT };

/* The `rest` of a FUNC or PUBLIC is its whole line; that of the other two is the name. */
struct usp_breakpad_names {
    usp_records records[KIND_COUNT];
    bool marks_everything;
};

/* FUNC [m] address size parameter_size name, or PUBLIC without the size. Leaves the name. */
static bool take_symbol(usp_span *line, usp_record *record, bool *is_ambiguous) {
    *record = (usp_record){.rest = line->data};
    bool has_size = usp_take_prefix(line, "FUNC ");
    if (!has_size && !usp_take_prefix(line, "PUBLIC "))
        return false;
    *is_ambiguous = usp_take_prefix(line, "m ");
    uint64_t parameter_size;
    return usp_take_number(line, 16, &record->key) &&
           (!has_size || (usp_take_number(line, 16, &record->size) && record->size)) &&
           usp_take_number(line, 16, &parameter_size);
}

static bool list_record(usp_record_list lists[KIND_COUNT], usp_span line) {
    usp_record record = {0};
    unsigned kind = usp_take_prefix(&line, "FILE ")            ? FILES
                    : usp_take_prefix(&line, "INLINE_ORIGIN ") ? ORIGINS
                                                               : FUNCTIONS;
    bool is_ambiguous;
    if (kind != FUNCTIONS) {
        if (!usp_take_number(&line, 10, &record.key) || !line.size)
            return true;
        record.rest = line.data;
    } else if (!take_symbol(&line, &record, &is_ambiguous)) {
        return true;
    } else if (!record.size) {
        kind = PUBLICS;
    }
    return usp_vector_push(&lists[kind], record);
}

/* Some writers count a function's DWARF and its symbol as two, and so put an `m` on every one. */
static bool marks_everything(const usp_records *functions) {
    enum { TOO_MANY_FOR_CHANCE = 16 };
    for (size_t i = 0; i < functions->count; i++)
        if (!usp_span_starts_with(usp_record_text(functions, &functions->items[i]), "FUNC m ", 7))
            return false;
    return functions->count >= TOO_MANY_FOR_CHANCE;
}

const usp_breakpad_names *usp_breakpad_index_names(usp_span text, usp_arena *arena) {
    usp_breakpad_names *names = usp_arena_alloc(arena, 1, sizeof *names);
    usp_record_list lists[KIND_COUNT] = {0};
    bool has_memory = names != NULL;
    for (usp_span rest = text; has_memory && rest.size;) {
        uint8_t first = rest.data[0];
        usp_span line = usp_take_line(&rest);
        if (first == 'F' || first == 'P' || first == 'I')
            has_memory = list_record(lists, line);
    }
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        has_memory =
            has_memory && usp_records_seal(&names->records[kind], &lists[kind], text, arena);
        usp_free(lists[kind].items);
    }
    if (has_memory)
        names->marks_everything = marks_everything(&names->records[FUNCTIONS]);
    return has_memory ? names : NULL;
}

static usp_span numbered(const usp_records *records, uint64_t number) {
    size_t rank = usp_records_rank(records, number);
    if (!rank || records->items[rank - 1].key != number)
        return (usp_span){0};
    usp_span text = usp_record_text(records, &records->items[rank - 1]);
    return usp_take_line(&text);
}

static bool take_range_holding(usp_span *line, uint64_t address, bool *holds) {
    uint64_t start, size;
    if (!usp_take_number(line, 16, &start) || !usp_take_number(line, 16, &size))
        return false;
    *holds = address - start < size;
    return true;
}

/* INLINE depth call_line call_file origin [address size]...; an older form has no call_file. */
static void read_inline(const usp_breakpad_names *names, usp_span line, uint64_t address,
                        usp_breakpad_chain *chain) {
    uint64_t depth, call_line, file = UINT64_MAX, origin;
    if (!usp_take_number(&line, 10, &depth) || depth != chain->count - 1 ||
        chain->count == USP_COUNT(chain->places) || !usp_take_number(&line, 10, &call_line))
        return;
    size_t spaces = 0;
    for (size_t i = 0; i + 1 < line.size; i++)
        spaces += line.data[i] == ' ';
    if ((spaces % 2 && !usp_take_number(&line, 10, &file)) || !usp_take_number(&line, 10, &origin))
        return;
    bool holds = false;
    while (!holds)
        if (!take_range_holding(&line, address, &holds))
            return;
    chain->places[depth].file = numbered(&names->records[FILES], file);
    chain->places[depth].line = (uint32_t)call_line;
    chain->places[chain->count++] =
        (usp_breakpad_place){.function = numbered(&names->records[ORIGINS], origin)};
}

/* Returns the innermost position. `text` begins after the FUNC record. */
static usp_breakpad_place read_body(const usp_breakpad_names *names, usp_span text,
                                    uint64_t address, usp_breakpad_chain *chain) {
    usp_breakpad_place place = {0};
    while (text.size) {
        usp_span line = usp_take_line(&text);
        uint64_t number, file;
        bool holds;
        if (usp_take_prefix(&line, "INLINE ")) {
            read_inline(names, line, address, chain);
        } else if (take_range_holding(&line, address, &holds)) {
            if (holds && usp_take_number(&line, 10, &number) && usp_take_number(&line, 10, &file))
                place = (usp_breakpad_place){.file = numbered(&names->records[FILES], file),
                                             .line = (uint32_t)number};
        } else if (usp_take_prefix(&line, "FUNC ") || usp_take_prefix(&line, "PUBLIC ") ||
                   usp_take_prefix(&line, "STACK ")) {
            break;
        }
    }
    return place;
}

bool usp_breakpad_find_function(const usp_breakpad_names *names, uint64_t address,
                                usp_breakpad_chain *chain) {
    const usp_records *functions = &names->records[FUNCTIONS];
    const usp_record *record = usp_records_holding(functions, address);
    if (!record)
        return false;
    usp_span text = usp_record_text(functions, record), line = usp_take_line(&text);
    usp_record parsed;
    (void)take_symbol(&line, &parsed, &chain->is_ambiguous);
    chain->is_ambiguous = chain->is_ambiguous && !names->marks_everything;
    chain->start = record->key;
    chain->places[0] = (usp_breakpad_place){.function = line};
    chain->count = 1;
    usp_breakpad_place position = read_body(names, text, address, chain);
    chain->places[chain->count - 1].file = position.file;
    chain->places[chain->count - 1].line = position.line;
    return true;
}

void usp_breakpad_each_symbol(const usp_breakpad_names *names,
                              void (*visit)(void *context, uint64_t start, uint64_t size,
                                            usp_span name, bool is_ambiguous),
                              void *context) {
    for (unsigned kind = FUNCTIONS; kind <= PUBLICS; kind++) {
        const usp_records *records = &names->records[kind];
        for (size_t i = 0; i < records->count; i++) {
            usp_span text = usp_record_text(records, &records->items[i]);
            usp_span line = usp_take_line(&text);
            usp_record record;
            bool is_ambiguous;
            if (take_symbol(&line, &record, &is_ambiguous))
                visit(context, record.key, record.size, line,
                      is_ambiguous && !names->marks_everything);
        }
    }
}
