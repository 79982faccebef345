/* Inline sites: nested records whose annotations are a little line program. */
#include "formats/pdb/codeview.h"

enum { S_INLINESITE = 0x114d, S_INLINESITE2 = 0x115d };
enum {
    END = 0,
    SET_OFFSET = 1,
    SET_CHUNK = 2,
    ADVANCE = 3,
    CLOSE_WITH_LENGTH = 4,
    SET_FILE = 5,
    ADVANCE_LINE = 6,
    SET_COLUMN = 9,
    ADVANCE_WITH_LINE = 11,
    ADVANCE_WITH_LENGTH = 12
};

typedef struct {
    uint32_t chunk;  /* The procedure's main part, or one that was split off. */
    uint64_t offset; /* From the start of that. */
} position;

typedef struct {
    position code;
    uint32_t file;
    uint32_t line;
    uint32_t column;
} row;

static bool covers(position start, uint64_t length, position wanted) {
    return wanted.chunk == start.chunk && wanted.offset >= start.offset &&
           wanted.offset - start.offset < length;
}

/* One, two or four bytes, the most significant first. */
static uint32_t read_number(usp_reader *reader) {
    uint32_t value = usp_read8(reader);
    if (value < 0x80)
        return value;
    unsigned more = value < 0xc0 ? 1 : 3;
    for (value &= more == 1 ? 0x3f : 0x1f; more; more--)
        value = value << 8 | usp_read8(reader);
    return value;
}

/* The sign is the lowest bit. */
static uint32_t line_delta(uint32_t number) {
    return number & 1 ? 0 - (number >> 1) : number >> 1;
}

/* Runs the annotations from `*found` until a row covers `wanted`. */
static bool find_row(usp_reader *annotations, position wanted, row *found) {
    row next = *found;
    bool is_open = false; /* `*found` has begun, and lasts until something ends it. */
    for (uint32_t operation; (operation = read_number(annotations)) != END;) {
        uint32_t operand = read_number(annotations), length = 0;
        switch (operation) {
        case SET_OFFSET:
            next.code.offset = operand;
            continue;
        case SET_CHUNK: /* A row that is still open lasts to the end of its chunk. */
            if (is_open && covers(found->code, UINT64_MAX, wanted))
                return true;
            is_open = false;
            next.code = (position){.chunk = operand};
            continue;
        case SET_FILE:
            next.file = operand;
            continue;
        case ADVANCE_LINE:
            next.line += line_delta(operand);
            continue;
        case SET_COLUMN:
            next.column = operand;
            continue;
        case ADVANCE_WITH_LINE:
            next.line += line_delta(operand >> 4);
            operand &= 15;
            break;
        case ADVANCE_WITH_LENGTH:
            length = operand;
            operand = read_number(annotations);
            break;
        case ADVANCE:
        case CLOSE_WITH_LENGTH:
            break;
        default:
            continue;
        }
        next.code.offset += operand;
        if (is_open && wanted.offset < next.code.offset && covers(found->code, UINT64_MAX, wanted))
            return true;
        *found = next;
        if (covers(next.code, length, wanted))
            return true;
        is_open = operation != CLOSE_WITH_LENGTH && operation != ADVANCE_WITH_LENGTH;
    }
    return false;
}

static usp_cv_inlinee *find_inlinee(const usp_cv_module *module, uint32_t id) {
    size_t rank =
        usp_count_up_to(module->inlinees.items, module->inlinees.count, sizeof(usp_cv_inlinee), id);
    return rank && module->inlinees.items[rank - 1].id == id ? &module->inlinees.items[rank - 1]
                                                             : NULL;
}

static bool locate_in_site(usp_pdb_names *names, usp_cv_module *module, usp_cv_record *site,
                           position wanted, usp_pdb_place *place) {
    usp_cv_inlinee *inlinee = find_inlinee(module, usp_read32(&site->fields));
    if (site->kind == S_INLINESITE2)
        usp_reader_skip(&site->fields, 4);
    row found = {.file = inlinee ? inlinee->file : 0, .line = inlinee ? inlinee->line : 0};
    if (!find_row(&site->fields, wanted, &found))
        return false;
    *place = (usp_pdb_place){0};
    if (!inlinee)
        return true;
    if (!inlinee->name)
        inlinee->name = usp_cv_function_name(names, (uint32_t)inlinee->id);
    *place = (usp_pdb_place){inlinee->name, usp_cv_file_name(names, module, found.file), found.line,
                             found.column, 0};
    return true;
}

static size_t search_sites(usp_pdb_names *names, usp_cv_module *module,
                           const usp_cv_procedure *procedure, position wanted,
                           usp_pdb_place *places, size_t capacity) {
    usp_reader records = usp_reader_at(module->symbols, procedure->children);
    size_t count = 0, end = procedure->children_end;
    usp_cv_record record;
    while (count < capacity && records.offset < end && usp_cv_next_record(&records, &record)) {
        if (record.kind != S_INLINESITE && record.kind != S_INLINESITE2)
            continue;
        usp_reader_skip(&record.fields, 4);
        uint32_t site_end = usp_read32(&record.fields);
        if (locate_in_site(names, module, &record, wanted, &places[count])) {
            count++;
            end = site_end;
        } else if (site_end > records.offset) {
            usp_reader_seek(&records, site_end);
        }
    }
    return count;
}

size_t usp_cv_inlined_calls(usp_pdb_names *names, usp_cv_module *module,
                            const usp_cv_procedure *procedure, uint64_t address,
                            usp_pdb_place *places, size_t capacity) {
    position wanted = {procedure->chunk, address - procedure->code.start};
    size_t count = procedure->parent
                       ? search_sites(names, module, procedure->parent, wanted, places, capacity)
                       : 0;
    wanted.chunk = 0; /* A record's own sites count from its own start. */
    return count ? count : search_sites(names, module, procedure, wanted, places, capacity);
}
