/* A .sym file's names: FUNC with its line and INLINE records, and PUBLIC. */
#include "formats/breakpad/breakpad.h"

#include "base/intervals.h"
#include "formats/breakpad/records.h"

enum { FUNCTIONS, PUBLICS, FILES, ORIGINS, KIND_COUNT };

/* A line record, or one range of an INLINE record. */
typedef struct {
    usp_interval code;
    uint64_t order; /* In the file. */
    uint64_t file, origin;
    uint32_t line;
    uint32_t depth; /* 0 for a line record. Otherwise 1 for a call in the function itself. */
} piece;

typedef USP_VECTOR(piece) pieces;

/* The `rest` of a FUNC or PUBLIC is its whole line; that of the other two is the name. */
struct usp_breakpad_names {
    usp_records records[KIND_COUNT];
    bool marks_everything;
    pieces **bodies; /* For each FUNC, once it has been read. */
    usp_arena *arena;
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

usp_breakpad_names *usp_breakpad_index_names(usp_span text, usp_arena *arena) {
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
    if (!has_memory)
        return NULL;
    names->marks_everything = marks_everything(&names->records[FUNCTIONS]);
    names->arena = arena;
    names->bodies =
        (pieces **)usp_arena_alloc(arena, names->records[FUNCTIONS].count, sizeof(pieces *));
    return names->bodies ? names : NULL;
}

static usp_span numbered(const usp_records *records, uint64_t number) {
    size_t rank = usp_records_rank(records, number);
    if (!rank || records->items[rank - 1].key != number)
        return (usp_span){0};
    usp_span text = usp_record_text(records, &records->items[rank - 1]);
    return usp_take_line(&text);
}

/* INLINE_ORIGIN number name; an older form has the number of its file, or -1, before the name. */
static usp_breakpad_place origin_of(const usp_breakpad_names *names, uint64_t number) {
    usp_span name = numbered(&names->records[ORIGINS], number), rest = name;
    uint64_t file = UINT64_MAX;
    bool is_older =
        (usp_take_prefix(&rest, "-1 ") || usp_take_number(&rest, 10, &file)) && rest.size;
    if (!is_older)
        return (usp_breakpad_place){.function = name};
    return (usp_breakpad_place){.function = rest, .file = numbered(&names->records[FILES], file)};
}

static bool take_range(usp_span *line, usp_interval *code) {
    uint64_t size;
    if (!usp_take_number(line, 16, &code->start) || !usp_take_number(line, 16, &size))
        return false;
    code->end = code->start + usp_min(size, UINT64_MAX - code->start);
    return true;
}

/* INLINE depth call_line call_file origin [address size]...; an older form has no call_file. */
static bool list_inline(pieces *list, usp_span line) {
    piece call = {.order = list->count, .file = UINT64_MAX};
    uint64_t depth, call_line;
    if (!usp_take_number(&line, 10, &depth) || depth >= UINT32_MAX ||
        !usp_take_number(&line, 10, &call_line))
        return true;
    size_t spaces = 0;
    for (size_t i = 0; i + 1 < line.size; i++)
        spaces += line.data[i] == ' ';
    if ((spaces % 2 && !usp_take_number(&line, 10, &call.file)) ||
        !usp_take_number(&line, 10, &call.origin))
        return true;
    call.line = (uint32_t)call_line;
    call.depth = (uint32_t)depth + 1;
    while (take_range(&line, &call.code))
        if (!usp_vector_push(list, call))
            return false;
    return true;
}

/* `text` begins after the FUNC record. */
static bool list_pieces(pieces *list, usp_span text) {
    bool has_memory = true;
    while (has_memory && text.size) {
        usp_span line = usp_take_line(&text), rest = line;
        piece row = {.order = list->count};
        uint64_t number;
        if (usp_take_prefix(&line, "INLINE ")) {
            has_memory = list_inline(list, line);
        } else if (take_range(&rest, &row.code) && usp_take_number(&rest, 10, &number) &&
                   usp_take_number(&rest, 10, &row.file)) {
            row.line = (uint32_t)number;
            has_memory = usp_vector_push(list, row);
        } else if (usp_take_prefix(&line, "FUNC ") || usp_take_prefix(&line, "PUBLIC ") ||
                   usp_take_prefix(&line, "STACK ")) {
            break;
        }
    }
    return has_memory;
}

/* NULL if out of memory. */
static pieces *read_body(usp_span text, usp_arena *arena) {
    pieces list = {0};
    pieces *body = list_pieces(&list, text) ? usp_arena_alloc(arena, 1, sizeof *body) : NULL;
    piece *items = body ? usp_arena_alloc(arena, list.count, sizeof *items) : NULL;
    if (items && list.count) {
        body->items = memcpy(items, list.items, list.count * sizeof *items);
        body->count = list.count;
        usp_intervals_index(items, list.count, sizeof *items);
    }
    usp_free(list.items);
    return items ? body : NULL;
}

/* A function's own file is taken to be that of its first line. */
static uint64_t first_file(const pieces *body) {
    for (size_t i = 0; i < body->count; i++)
        if (!body->items[i].depth)
            return body->items[i].file;
    return UINT64_MAX;
}

/* Of several line records the last in the file counts, and of several calls the first. */
static void follow_pieces(const usp_breakpad_names *names, const pieces *body, uint64_t address,
                          usp_breakpad_chain *chain) {
    struct {
        uint64_t order;
        const piece *found;
    } holders[2 * USP_COUNT(chain->places)];
    size_t count = 0;
    usp_interval_search search = usp_intervals_at(body, address);
    for (const piece *next; count < USP_COUNT(holders) && (next = usp_intervals_next(&search));) {
        holders[count].order = next->order;
        holders[count++].found = next;
    }
    usp_sort_by_key(holders, count, sizeof *holders);
    const piece *row = NULL;
    for (size_t i = 0; i < count; i++) {
        const piece *next = holders[i].found;
        row = next->depth ? row : next;
        if (next->depth != chain->count || chain->count == USP_COUNT(chain->places))
            continue;
        /* In the older form, a call is in the file of the function that makes it. */
        usp_breakpad_place *caller = &chain->places[chain->count - 1];
        if (next->file != UINT64_MAX)
            caller->file = numbered(&names->records[FILES], next->file);
        else if (chain->count == 1)
            caller->file = numbered(&names->records[FILES], first_file(body));
        caller->line = next->line;
        chain->places[chain->count++] = origin_of(names, next->origin);
    }
    chain->line_start = row ? row->code.start : chain->start;
    if (row) {
        chain->places[chain->count - 1].file = numbered(&names->records[FILES], row->file);
        chain->places[chain->count - 1].line = row->line;
    }
}

bool usp_breakpad_find_function(usp_breakpad_names *names, uint64_t address,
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
    pieces **body = &names->bodies[record - functions->items];
    if (*body || (*body = read_body(text, names->arena)))
        follow_pieces(names, *body, address, chain);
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
