/* Code objects, and the strings that they hold. */
#include "runtimes/python/python.h"

enum { LONGEST_TEXT = 4096 };

static char *put_utf8(char *out, uint32_t point) {
    /* The lone surrogates that stand for the bytes of a path that was not UTF-8. */
    if (point - 0xdc80 < 0x80 || (point && point < 0x80)) {
        *out++ = (char)point;
        return out;
    }
    if (!point || point - 0xd800 < 0x800 || point > 0x10ffff)
        point = 0xfffd;
    unsigned more = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80U >> more | point >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (point >> 6 * more & 63));
    return out;
}

/* The names of code are always compact: their characters follow the header. */
static const char *read_text(const usp_python *python, const usp_memory *memory, uint64_t pointer,
                             usp_arena *arena, size_t *budget) {
    enum { COMPACT = 8, ASCII = 16 };
    const usp_python_layout *at = &python->at;
    uint64_t text = usp_peek(memory, pointer, python->word);
    uint64_t state = usp_peek(memory, text + at->text_state, 4) >>
                     (python->is_free_threaded && python->minor >= 14 ? 8 : 2);
    size_t width = (size_t)(state & 7);
    size_t length = usp_clamp(usp_peek(memory, text + at->text_length, python->word), LONGEST_TEXT);
    if (!text || !(state & COMPACT) || (width != 1 && width != 2 && width != 4) ||
        4 * length >= *budget)
        return NULL;
    uint64_t data = text + at->ascii_data;
    if (!(state & ASCII))
        data += (uint64_t)python->word * (python->minor < 12 ? 3 : 2);
    *budget -= 4 * length;
    /* The characters are read into the end of the room that their UTF-8 may take. */
    char *result = usp_arena_alloc(arena, 4 * length + 1, 1), *out = result;
    const char *in = result ? result + (4 - width) * length : NULL;
    if (!in || usp_memory_read(memory, data, (void *)in, width * length) != width * length)
        return NULL;
    for (size_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, in + i * width, width);
        out = put_utf8(out, point);
    }
    *out = 0;
    return result;
}

bool usp_python_read_code(const usp_python *python, const usp_memory *memory, uint64_t address,
                          usp_arena *arena, size_t *budget, usp_python_code *code) {
    const usp_python_layout *at = &python->at;
    code->name = read_text(python, memory, address + at->name, arena, budget);
    code->file = read_text(python, memory, address + at->file, arena, budget);
    code->qualified_name =
        at->qualified_name ? read_text(python, memory, address + at->qualified_name, arena, budget)
                           : code->name;
    code->first_line = (int32_t)usp_peek(memory, address + at->first_line, 4);
    uint64_t table = usp_peek(memory, address + at->line_table, python->word);
    uint64_t size = usp_peek(memory, table + at->bytes_size, python->word);
    if (!code->name || !code->file || !code->qualified_name || !table || size >= *budget ||
        usp_memory_readable(memory, table + at->bytes_data, size) != size)
        return false;
    *budget -= (size_t)size;
    uint8_t *copy = usp_arena_alloc(arena, (size_t)size + 1, 1);
    code->line_table = (usp_span){copy, (size_t)size};
    return copy && usp_memory_read(memory, table + at->bytes_data, copy, (size_t)size) == size;
}
