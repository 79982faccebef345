/* The two files that JITs write for Linux perf. */
#include "targets/jit/jit.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static bool parse_map_line(char *line, usp_jit_code *code) {
    char *size, *name;
    uint64_t start = strtoull(line, &size, 16);
    *code = (usp_jit_code){.range = {start, start + strtoull(size, &name, 16)}};
    code->name = name + strspn(name, " \t");
    name[strcspn(name, "\r")] = 0;
    return size != line && code->name != name && code->range.end > start;
}

usp_status usp_read_perf_map(const char *path, usp_landmark *mark, usp_jit_visitor visitor,
                             usp_error *error) {
    usp_input input;
    usp_status status = usp_input_open_regular(&input, path, error);
    if (status != USP_OK)
        return status;
    usp_input_resume(&input, mark);
    usp_jit_code code;
    for (char *line; status == USP_OK && (line = usp_input_line(&input));)
        if (parse_map_line(line, &code) && !visitor.visit(visitor.context, &code))
            status = usp_fail_no_memory(error);
    usp_input_mark(&input, input.offset, mark);
    return usp_input_finish(&input, status, path, error);
}

bool usp_is_jitdump(const char *path) {
    const char *name = usp_path_name(path), *extension = strrchr(name, '.');
    return strstr(name, "jit-") == name && extension && strcmp(extension, ".dump") == 0;
}

enum { CODE_LOAD = 0, CODE_MOVE = 1, UNWINDING_INFO = 4, RECORD_HEADER = 16 };

typedef struct {
    usp_jit_visitor visitor;
    bool has_own_clock;           /* Times are the CPU's counter, and of no use to us. */
    USP_VECTOR(uint8_t) eh_frame; /* For the next load. */
    usp_interner names;           /* By code index, for moves. */
} jitdump;

/* The data is an .eh_frame and then its .eh_frame_hdr. */
static bool keep_unwinding_info(jitdump *dump, usp_reader *body) {
    uint64_t size = usp_read64(body), header_size = usp_read64(body);
    usp_reader_skip(body, sizeof(uint64_t));
    usp_span table = usp_read_span(body, size - usp_min(size, header_size));
    dump->eh_frame.count = 0;
    if (!table.size || !usp_vector_reserve(&dump->eh_frame, table.size))
        return !table.size;
    memcpy(dump->eh_frame.items, table.data, table.size);
    dump->eh_frame.count = table.size;
    return true;
}

static bool read_code(jitdump *dump, uint32_t kind, uint64_t time, usp_reader *body) {
    usp_reader_skip(body, kind == CODE_LOAD ? 16 : 24); /* pid, tid, vma; a move's old address */
    uint64_t start = usp_read64(body), size = usp_read64(body), index = usp_read64(body);
    const char **known = (const char **)usp_intern_value(&dump->names, &index, sizeof index);
    if (known && kind == CODE_LOAD)
        *known = usp_arena_string(&dump->names.arena, usp_read_string(body));
    if (!known || (kind == CODE_LOAD && !*known))
        return false;
    /* The table's relative pointers assume that it follows the code. */
    usp_jit_code code = {.range = {start, start + size},
                         .time = dump->has_own_clock ? 0 : time,
                         .name = *known,
                         .eh_frame = {dump->eh_frame.items, dump->eh_frame.count},
                         .eh_frame_address = start + usp_align_up(size, 8)};
    dump->eh_frame.count = 0;
    return body->problem || code.range.end <= start || !code.name ||
           dump->visitor.visit(dump->visitor.context, &code);
}

static usp_status read_records(jitdump *dump, usp_input *input, const usp_landmark *mark,
                               uint64_t *offset, usp_error *error) {
    enum { MAGIC = 0x4a695444, FILE_HEADER = 40, ARCH_TIMESTAMP = 1 };
    usp_span header = usp_input_peek(input, FILE_HEADER);
    if (header.size < FILE_HEADER || usp_load32(header.data) != MAGIC)
        return usp_fail(error, USP_ERROR_FORMAT, "it is not a little-endian jitdump file");
    dump->has_own_clock = usp_load64(header.data + 32) & ARCH_TIMESTAMP;
    uint64_t first = usp_max(usp_load32(header.data + 8), FILE_HEADER);
    usp_input_resume(input, mark);
    usp_input_seek(input, *offset = usp_max(input->offset, first));
    while ((header = usp_input_peek(input, RECORD_HEADER)).size == RECORD_HEADER) {
        uint32_t kind = usp_load32(header.data), size = usp_load32(header.data + 4);
        uint64_t time = usp_load64(header.data + 8);
        if (size < RECORD_HEADER)
            return usp_fail(error, USP_ERROR_FORMAT, "the record at offset %" PRIu64 " has no size",
                            input->offset);
        usp_reader body = usp_reader_at(usp_input_take(input, size), RECORD_HEADER);
        if (body.span.size < size)
            break;
        if ((kind == UNWINDING_INFO && !keep_unwinding_info(dump, &body)) ||
            (kind <= CODE_MOVE && !read_code(dump, kind, time, &body)))
            return usp_fail_no_memory(error);
        if (!dump->eh_frame.count)
            *offset = input->offset;
    }
    return USP_OK;
}

usp_status usp_read_jitdump(const char *path, usp_landmark *mark, usp_jit_visitor visitor,
                            usp_error *error) {
    usp_input input;
    usp_status status = usp_input_open_regular(&input, path, error);
    if (status != USP_OK)
        return status;
    jitdump dump = {visitor, .names = {.value_size = sizeof(const char *)}};
    uint64_t offset = 0;
    status = usp_blame(error, read_records(&dump, &input, mark, &offset, error), path);
    usp_input_mark(&input, offset, mark);
    usp_free(dump.eh_frame.items);
    usp_interner_free(&dump.names);
    return usp_input_finish(&input, status, path, error);
}
