/* A .sym file as an image: its MODULE line, and STACK CFI and STACK WIN as tables. */
#include "formats/breakpad/breakpad.h"

#include "base/text.h"
#include "formats/breakpad/records.h"
#include "formats/postfix/postfix.h"

enum { FRAME_DATA, CFI, FPO, TABLE_COUNT };

typedef struct {
    usp_records records;
    usp_bytecode_pool *pool;
} table;

static usp_range range_of(const usp_record *record) {
    return (usp_range){record->key, record->key + record->size};
}

typedef struct {
    usp_postfix_row row;
    usp_span rest; /* The lines that are not in it yet. */
} cfi_place;

_Static_assert(sizeof(cfi_place) <= sizeof((usp_bookmark *)0)->state, "a place fits a bookmark");

static size_t text_in(const usp_postfix_row *row) {
    size_t size = row->cfa.size + row->return_address.size;
    for (size_t i = 0; i < USP_COUNT(row->registers); i++)
        size += row->registers[i].size;
    return size;
}

static usp_lookup find_cfi_rule(const void *data, const usp_image *image, usp_query query,
                                usp_answer *answer) {
    const table *cfi = data;
    uint64_t address = usp_query_address(query), start;
    const usp_record *record = usp_records_holding(&cfi->records, address);
    if (!record)
        return USP_LOOKUP_NONE;
    answer->function = range_of(record);
    answer->row_end = answer->function.end;
    cfi_place at;
    usp_bookmark *mark = answer->bookmark;
    usp_span text = usp_record_text(&cfi->records, record);
    if (usp_bookmark_serves(mark, record->rest, address)) {
        memcpy(&at, mark->state, sizeof at);
        text = at.rest;
    } else {
        at = (cfi_place){.rest = text};
        usp_postfix_row_update(&at.row, image->arch, usp_take_line(&at.rest));
    }
    usp_span ahead = at.rest;
    for (;; at.rest = ahead) {
        usp_span line = usp_take_line(&ahead);
        if (!usp_take_prefix(&line, "STACK CFI ") || !usp_take_number(&line, 16, &start))
            break;
        if (start > address) {
            answer->row_end = usp_min(start, answer->row_end);
            break;
        }
        usp_postfix_row_update(&at.row, image->arch, line);
    }
    if (mark)
        usp_bookmark_set(mark, record->rest, address, &at, sizeof at);
    answer->work += text.size - ahead.size + text_in(&at.row);
    answer->problem = usp_postfix_row_rule(&at.row, image->arch, cfi->pool, &answer->rule);
    answer->problem_offset = (uint64_t)(record->rest - image->file.data);
    return answer->problem ? USP_LOOKUP_DAMAGED : USP_LOOKUP_FOUND;
}

static usp_lookup find_win_rule(const void *data, const usp_image *image, usp_query query,
                                usp_answer *answer) {
    enum { PROLOGUE, EPILOGUE, PARAMETERS, SAVED, LOCALS, MOST_PUSHED, HAS_PROGRAM, FIELD_COUNT };
    const table *win = data;
    const usp_record *record = usp_records_holding(&win->records, usp_query_address(query));
    if (!record)
        return USP_LOOKUP_NONE;
    usp_span text = usp_record_text(&win->records, record), line = usp_take_line(&text);
    answer->work += usp_record_text(&win->records, record).size - text.size;
    uint64_t fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (usp_take_number(&line, 16, &fields[i]) && line.size)
            continue;
        answer->function = range_of(record);
        answer->problem = "a record lacks a field";
        answer->problem_offset = (uint64_t)(record->rest - image->file.data);
        return USP_LOOKUP_DAMAGED;
    }
    usp_frame_data frame = {.code = range_of(record),
                            .parameter_size = (uint32_t)fields[PARAMETERS],
                            .saved_register_size = (uint32_t)fields[SAVED],
                            .local_size = (uint32_t)fields[LOCALS]};
    if (fields[HAS_PROGRAM])
        frame.program = line;
    else
        frame.saves_ebp = line.data[0] != '0';
    usp_lookup lookup = usp_frame_data_rule(&frame, win->pool, query, answer);
    size_t rank = usp_records_rank(&win->records, usp_query_address(query));
    if (rank < win->records.count)
        answer->row_end = usp_min(answer->row_end, win->records.items[rank].key);
    return lookup;
}

static bool next_function(const void *data, const usp_image *image, uint64_t address,
                          usp_range *function) {
    (void)image;
    const usp_records *records = &((const table *)data)->records;
    const usp_record *record = usp_records_holding(records, address);
    size_t rank = usp_records_rank(records, address);
    if (!record && rank == records->count)
        return false;
    *function = range_of(record ? record : &records->items[rank]);
    return true;
}

static usp_span without_byte_order_mark(usp_span text) {
    (void)usp_take_prefix(&text, "\xef\xbb\xbf");
    return text;
}

bool usp_is_breakpad(usp_span start) {
    return usp_span_starts_with(without_byte_order_mark(start), "MODULE ", 7);
}

/* Takes a field off the line into a terminated buffer, cut to fit. */
static void take_field(usp_span *line, char *field, size_t capacity) {
    size_t size = 0;
    while (size < line->size && line->data[size] != ' ')
        size++;
    size_t kept = usp_clamp(size, capacity - 1);
    if (kept)
        memcpy(field, line->data, kept);
    field[kept] = 0;
    *line = usp_span_from(*line, size + 1);
}

/* MODULE os cpu id name, and then perhaps INFO CODE_ID id. */
static usp_status read_header(usp_span text, usp_arena *arena, usp_image *image, usp_error *error) {
    char os[16], cpu[16];
    usp_span line = usp_take_line(&text);
    if (line.size && memchr(line.data, '\r', line.size))
        return usp_fail(error, USP_ERROR_FORMAT, "its lines end in CR alone; convert them to LF");
    (void)usp_take_prefix(&line, "MODULE ");
    take_field(&line, os, sizeof os);
    take_field(&line, cpu, sizeof cpu);
    take_field(&line, image->debug_id, sizeof image->debug_id);
    if (!image->debug_id[0])
        return usp_fail(error, USP_ERROR_FORMAT, "line 1: the MODULE record has no id");
    for (char *digit = image->debug_id; *digit; digit++)
        if (*digit >= 'a' && *digit <= 'f')
            *digit = (char)(*digit - 'a' + 'A');
    image->arch = usp_arch_named(cpu);
    if (!image->arch)
        return usp_fail(error, USP_ERROR_UNSUPPORTED,
                        "Breakpad symbols for %s; " USP_CPU_NAMES " are supported", cpu);
    image->debug_file = usp_arena_text(arena, line.data, line.size);
    /* Elsewhere the debug id derives from the code id, and writers disagree on the latter's form.
     */
    bool is_windows = usp_equal_ignoring_case(os, "windows");
    while (line = usp_take_line(&text), is_windows && usp_take_prefix(&line, "INFO "))
        if (usp_take_prefix(&line, "CODE_ID "))
            take_field(&line, image->code_id, sizeof image->code_id);
    return image->debug_file ? USP_OK : usp_fail_no_memory(error);
}

static bool list_record(usp_record_list lists[TABLE_COUNT], usp_span line) {
    unsigned kind = usp_take_prefix(&line, "STACK CFI INIT ") ? CFI
                    : usp_take_prefix(&line, "STACK WIN 4 ")  ? FRAME_DATA
                    : usp_take_prefix(&line, "STACK WIN 0 ")  ? FPO
                                                              : TABLE_COUNT;
    usp_record record;
    if (kind == TABLE_COUNT || !usp_take_number(&line, 16, &record.key) ||
        !usp_take_number(&line, 16, &record.size) || record.key + record.size <= record.key ||
        !line.size)
        return true;
    record.rest = line.data;
    return usp_vector_push(&lists[kind], record);
}

/* Most of a file is line records, which hold no capital S, so this skips them at memchr's speed. */
static bool list_records(usp_record_list lists[TABLE_COUNT], usp_span text) {
    (void)usp_take_line(&text);
    for (const uint8_t *found; text.size && (found = memchr(text.data, 'S', text.size));) {
        text = usp_span_from(text, (size_t)(found - text.data));
        usp_span line = usp_take_line(&text);
        if (found[-1] == '\n' && !list_record(lists, line))
            return false;
    }
    return true;
}

static bool add_table(usp_image *image, usp_arena *arena, unsigned kind, usp_record_list *list) {
    static const usp_front_end cfi = {"STACK CFI", find_cfi_rule, next_function};
    static const usp_front_end win = {"STACK WIN", find_win_rule, next_function};
    if (!list->count || (kind != CFI && image->arch->cpu != USP_CPU_X86))
        return true;
    table *added = usp_arena_alloc(arena, 1, sizeof *added);
    if (!added || !usp_records_seal(&added->records, list, image->file, arena))
        return false;
    added->pool = usp_bytecode_pool_create(arena);
    usp_image_add_table(image, kind == CFI ? &cfi : &win, added);
    return added->pool != NULL;
}

usp_status usp_breakpad_read_image(const usp_image_source *source, usp_arena *arena,
                                   usp_image *image, usp_error *error) {
    /* It has no index, so all of it is read. */
    *image = (usp_image){.file = usp_file_load(source->storage, source->file)};
    usp_status status = read_header(without_byte_order_mark(image->file), arena, image, error);
    if (status != USP_OK)
        return status;
    image->is_cut = source->file.data[source->file.size - 1] != '\n';
    usp_record_list lists[TABLE_COUNT] = {0};
    bool has_memory = list_records(lists, image->file);
    for (unsigned kind = 0; kind < TABLE_COUNT; kind++) {
        has_memory = has_memory && add_table(image, arena, kind, &lists[kind]);
        usp_free(lists[kind].items);
    }
    return has_memory ? USP_OK : usp_fail_no_memory(error);
}
