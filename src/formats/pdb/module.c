/* One module's stream: its procedures, then subsections of lines, files and inlined functions. */
#include "formats/pdb/codeview.h"

enum {
    S_THUNK32 = 0x1102,
    S_LPROC32 = 0x110f,
    S_GPROC32 = 0x1110,
    S_SEPCODE = 0x1132,
    S_LPROC32_ID = 0x1146,
    S_GPROC32_ID = 0x1147
};
enum { LINES = 0xf2, FILE_CHECKSUMS = 0xf4, INLINEE_LINES = 0xf6 };
enum { HAS_COLUMNS = 1, HAS_EXTRA_FILES = 1 };
/* Line numbers that tell a debugger how to step, and are no place in the source. */
enum { ALWAYS_STEP_INTO = 0xfeefee, NEVER_STEP_INTO = 0xf00f00 };

static uint64_t read_address(const usp_pdb *pdb, usp_reader *fields) {
    uint32_t offset = usp_read32(fields);
    return usp_pdb_code_address(pdb, usp_read16(fields), offset);
}

static bool read_procedure(const usp_pdb *pdb, usp_cv_record record, usp_cv_procedure *procedure) {
    usp_reader *fields = &record.fields;
    usp_reader_skip(fields, 4);
    *procedure = (usp_cv_procedure){.children_end = usp_read32(fields)};
    uint32_t size;
    if (record.kind == S_SEPCODE) {
        size = usp_read32(fields);
        usp_reader_skip(fields, 4);
        uint32_t offset = usp_read32(fields), parent_offset = usp_read32(fields);
        procedure->code.start = usp_pdb_code_address(pdb, usp_read16(fields), offset);
        procedure->entry = usp_pdb_code_address(pdb, usp_read16(fields), parent_offset);
    } else {
        usp_reader_skip(fields, 4);
        if (record.kind == S_THUNK32) {
            procedure->code.start = read_address(pdb, fields);
            size = usp_read16(fields);
        } else {
            size = usp_read32(fields);
            usp_reader_skip(fields, 12);
            procedure->code.start = read_address(pdb, fields);
        }
        usp_reader_skip(fields, 1);
        procedure->entry = procedure->code.start;
        procedure->name = usp_read_string(fields);
    }
    procedure->code.end = procedure->code.start + size;
    return procedure->code.start && !fields->problem;
}

static bool has_code(uint16_t kind) {
    return kind == S_LPROC32 || kind == S_GPROC32 || kind == S_LPROC32_ID || kind == S_GPROC32_ID ||
           kind == S_THUNK32 || kind == S_SEPCODE;
}

/* A part that was split off has its procedure's name, and its procedure's inline sites cover it. */
static void join_separated_code(usp_cv_module *module, const uint64_t *starts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t rank = usp_count_up_to(module->procedures.items, module->procedures.count,
                                      sizeof(usp_cv_procedure), starts[i]);
        usp_cv_procedure *part = &module->procedures.items[rank - 1];
        usp_interval_search search = usp_intervals_at(&module->procedures, part->entry);
        const usp_cv_procedure *found = usp_intervals_next(&search);
        if (part->name || !found || found->chunk || !found->name)
            continue;
        usp_cv_procedure *parent = &module->procedures.items[found - module->procedures.items];
        part->name = parent->name;
        part->entry = parent->entry;
        part->parent = parent;
        part->chunk = ++parent->part_count;
    }
}

static void read_procedures(usp_pdb_names *names, usp_cv_module *module) {
    usp_reader records = usp_reader_at(module->symbols, 4);
    USP_VECTOR(uint64_t) separated = {0}; /* Their starts, in the order of their records. */
    for (usp_cv_record record; usp_cv_next_record(&records, &record);) {
        usp_cv_procedure procedure;
        if (!has_code(record.kind) || !read_procedure(names->pdb, record, &procedure))
            continue;
        procedure.children = records.offset;
        if (!usp_cv_check_memory(names, usp_vector_push(&module->procedures, procedure) &&
                                            (record.kind != S_SEPCODE ||
                                             usp_vector_push(&separated, procedure.code.start))))
            break;
    }
    if (records.problem && module->symbols.size)
        names->problem = "a module's symbols are cut";
    usp_intervals_index(module->procedures.items, module->procedures.count,
                        sizeof(usp_cv_procedure));
    join_separated_code(module, separated.items, separated.count);
    usp_free(separated.items);
}

/* Rows have only a start: each ends where the next of any file begins. */
static void end_rows(usp_cv_line *rows, size_t count, uint64_t end) {
    usp_sort_by_key(rows, count, sizeof *rows);
    for (size_t i = 0; i < count; i++)
        rows[i].code.end = i + 1 < count ? usp_min(rows[i + 1].code.start, end) : end;
}

static void read_lines(usp_pdb_names *names, usp_cv_module *module, usp_reader *reader) {
    uint64_t start = read_address(names->pdb, reader);
    bool has_columns = usp_read16(reader) & HAS_COLUMNS;
    uint64_t end = start + usp_read32(reader);
    size_t first = module->lines.count;
    while (start && usp_reader_left(reader)) {
        uint32_t file = usp_read32(reader), count = usp_read32(reader);
        usp_reader_skip(reader, 4);
        usp_span rows = usp_read_span(reader, 8 * (uint64_t)count);
        usp_span columns = usp_read_span(reader, has_columns ? 4 * (uint64_t)count : 0);
        if (reader->problem ||
            !usp_cv_check_memory(names, usp_vector_reserve(&module->lines, count)))
            break;
        for (size_t i = 0; i < count; i++) {
            uint32_t line = usp_load32(rows.data + 8 * i + 4) & 0xffffff;
            module->lines.items[module->lines.count++] = (usp_cv_line){
                .code.start = start + usp_load32(rows.data + 8 * i),
                .file = file,
                .line = line == ALWAYS_STEP_INTO || line == NEVER_STEP_INTO ? 0 : line,
                .column = has_columns ? usp_load16(columns.data + 4 * i) : 0,
            };
        }
    }
    if (module->lines.count > first)
        end_rows(module->lines.items + first, module->lines.count - first, end);
}

static void read_inlinees(usp_pdb_names *names, usp_cv_module *module, usp_reader *reader) {
    bool has_extra_files = usp_read32(reader) == HAS_EXTRA_FILES;
    while (usp_reader_left(reader)) {
        usp_cv_inlinee inlinee = {.id = usp_read32(reader)};
        inlinee.file = usp_read32(reader);
        inlinee.line = usp_read32(reader);
        if (has_extra_files)
            usp_reader_skip(reader, 4 * (uint64_t)usp_read32(reader));
        if (!usp_cv_check_memory(names, usp_vector_push(&module->inlinees, inlinee)))
            return;
    }
}

static void read_subsections(usp_pdb_names *names, usp_cv_module *module, usp_span bytes) {
    usp_reader reader = usp_reader_at(bytes, 0);
    while (usp_reader_left(&reader) >= 8) {
        uint32_t kind = usp_read32(&reader);
        usp_reader body = usp_reader_at(usp_read_span(&reader, usp_read32(&reader)), 0);
        if (kind == LINES)
            read_lines(names, module, &body);
        else if (kind == INLINEE_LINES)
            read_inlinees(names, module, &body);
        else if (kind == FILE_CHECKSUMS)
            module->checksums = body.span;
        if (reader.problem || body.problem)
            names->problem = "a module's lines are cut";
        usp_reader_skip(&reader, -reader.offset % 4);
    }
    usp_intervals_index(module->lines.items, module->lines.count, sizeof(usp_cv_line));
    usp_sort_by_key(module->inlinees.items, module->inlinees.count, sizeof(usp_cv_inlinee));
}

void usp_cv_parse_module(usp_pdb_names *names, usp_cv_module *module) {
    if (module->is_parsed)
        return;
    module->is_parsed = true;
    uint64_t lines_offset = (uint64_t)module->symbols_size + module->old_lines_size;
    uint32_t needed =
        (uint32_t)usp_min(usp_min(lines_offset + module->lines_size, UINT32_MAX), names->unparsed);
    usp_span stream =
        usp_msf_stream(&names->pdb->msf, module->stream, needed, &names->arena, &names->problem);
    names->unparsed -= stream.size;
    module->symbols = usp_span_clip(stream, 0, module->symbols_size);
    read_procedures(names, module);
    read_subsections(names, module, usp_span_from(stream, lines_offset));
}

const char *usp_cv_file_name(const usp_pdb_names *names, const usp_cv_module *module,
                             uint32_t file) {
    if (!usp_span_holds(module->checksums, file, 4))
        return NULL;
    return usp_span_string(names->strings, usp_load32(module->checksums.data + file));
}
