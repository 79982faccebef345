/* Since 3.13 the interpreter publishes its offsets. Those of earlier versions are fixed for each
 * minor version, and are here for 64-bit Linux. */
#include "runtimes/python/python.h"

#define OBJECTS .bytes_size = 16, .bytes_data = 32, .text_length = 16, .text_state = 32

static const usp_python_layout fixed[] = {
    /* 3.9 */
    {.first_interpreter = 32,
     .first_thread = 8,
     .gil_holder = 360,
     .gil_locked = 368,
     .next_thread = 8,
     .thread_handle = 176,
     .current_frame = 24,
     .previous_frame = 24,
     .code = 32,
     .instruction = 104,
     .file = 104,
     .name = 112,
     .line_table = 120,
     .first_line = 40,
     .ascii_data = 48,
     OBJECTS},
    /* 3.10 */
    {.first_interpreter = 32,
     .first_thread = 8,
     .gil_holder = 360,
     .gil_locked = 368,
     .next_thread = 8,
     .thread_handle = 176,
     .current_frame = 24,
     .c_frame = 48,
     .c_frame_previous = 8,
     .previous_frame = 24,
     .code = 32,
     .instruction = 96,
     .file = 104,
     .name = 112,
     .line_table = 120,
     .first_line = 40,
     .ascii_data = 48,
     OBJECTS},
    /* 3.11 */
    {.first_interpreter = 40,
     .first_thread = 16,
     .gil_holder = 368,
     .gil_locked = 376,
     .next_thread = 8,
     .thread_handle = 152,
     .thread_id = 160,
     .c_frame = 56,
     .c_frame_current = 8,
     .c_frame_previous = 16,
     .previous_frame = 48,
     .code = 32,
     .instruction = 56,
     .owner = 69,
     .file = 112,
     .name = 120,
     .qualified_name = 128,
     .line_table = 136,
     .first_line = 72,
     .bytecode = 184,
     .ascii_data = 48,
     OBJECTS},
    /* 3.12 */
    {.first_interpreter = 40,
     .first_thread = 72,
     .gil = 384,
     .gil_holder = 8,
     .gil_locked = 16,
     .next_thread = 8,
     .thread_handle = 136,
     .thread_id = 144,
     .c_frame = 56,
     .c_frame_previous = 8,
     .previous_frame = 8,
     .instruction = 56,
     .owner = 70,
     .file = 112,
     .name = 120,
     .qualified_name = 128,
     .line_table = 136,
     .first_line = 68,
     .bytecode = 192,
     .ascii_data = 40,
     OBJECTS},
};

#define FIELD(name) offsetof(usp_python_layout, name)

/* Where _Py_DebugOffsets has each offset, in 3.13 and in 3.14. */
static const struct {
    uint16_t field, place[2];
} published[] = {
    {FIELD(first_interpreter), {40, 40}},
    {FIELD(next_interpreter), {64, 64}},
    {FIELD(first_thread), {72, 72}},
    {FIELD(gil), {112, 120}},
    {FIELD(gil_locked), {136, 144}},
    {FIELD(gil_holder), {144, 152}},
    {FIELD(next_thread), {168, 192}},
    {FIELD(current_frame), {184, 208}},
    {FIELD(thread_handle), {192, 216}},
    {FIELD(thread_id), {200, 224}},
    {FIELD(previous_frame), {232, 256}},
    {FIELD(code), {240, 264}},
    {FIELD(instruction), {248, 272}},
    {FIELD(owner), {264, 288}},
    {FIELD(bytecode_index), {0, 304}},
    {FIELD(file), {280, 320}},
    {FIELD(name), {288, 328}},
    {FIELD(qualified_name), {296, 336}},
    {FIELD(line_table), {304, 344}},
    {FIELD(first_line), {312, 352}},
    {FIELD(bytecode), {344, 384}},
    {FIELD(thread_bytecodes), {0, 392}},
    {FIELD(bytes_size), {520, 600}},
    {FIELD(bytes_data), {528, 608}},
    {FIELD(text_state), {544, 624}},
    {FIELD(text_length), {552, 632}},
    {FIELD(ascii_data), {560, 640}},
};

static bool read_published(usp_python *python, usp_span table) {
    enum { FREE_THREADED = 16, LONGEST = 648, LARGEST_OFFSET = 1 << 24 };
    static const uint16_t own_gil[] = {120, 128};
    size_t version = python->minor - 13;
    if (table.size < LONGEST || !usp_span_has_prefix(table, USP_LITERAL("xdebugpy")))
        return false;
    for (size_t i = 0; i < USP_COUNT(published); i++) {
        uint16_t place = published[i].place[version];
        uint64_t offset = place ? usp_load64(table.data + place) : 0;
        if (offset > LARGEST_OFFSET)
            return false;
        memcpy((uint8_t *)&python->at + published[i].field, &(uint32_t){(uint32_t)offset},
               sizeof(uint32_t));
    }
    /* Those are given for an interpreter's own GIL, but it may share another's. */
    python->at.gil_locked -= usp_load32(table.data + own_gil[version]);
    python->at.gil_holder -= usp_load32(table.data + own_gil[version]);
    python->is_free_threaded = usp_load64(table.data + FREE_THREADED);
    return true;
}

bool usp_python_find_layout(usp_python *python, usp_span table) {
    if (python->minor == 13 || python->minor == 14)
        return read_published(python, table);
    if (python->minor - 9 >= USP_COUNT(fixed) || python->word != 8)
        return false;
    python->at = fixed[python->minor - 9];
    return true;
}
