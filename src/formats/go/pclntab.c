#include "formats/go/pclntab.h"

/* Offsets in the runtime's _func. */
enum { NAME = 4, SP_TABLE = 16, FILE_TABLE = 20, LINE_TABLE = 24, TABLE_COUNT = 28, UNIT = 32 };
enum { INLINE_INDEXES = 2, INLINE_TREE = 3 };

bool usp_go_read_header(const usp_image *image, uint64_t address, usp_go_table *table) {
    static const uint32_t go_1_18 = 0xfffffff0, go_1_20 = 0xfffffff1;
    unsigned word = image->arch->word_size;
    usp_reader header = usp_reader_at(usp_image_bytes(image, address, 8 + 8 * word), 0);
    uint32_t magic = usp_read32(&header);
    uint16_t padding = usp_read16(&header);
    uint8_t quantum = usp_read8(&header), pointer_size = usp_read8(&header);
    uint64_t count = usp_read_word(&header, word);
    usp_reader_skip(&header, 2 * (uint64_t)word);
    usp_span all = usp_image_stored(image, address);
    *table = (usp_go_table){image, .quantum = quantum, .has_start_line = magic == go_1_20};
    usp_span *parts[] = {&table->names, &table->units, &table->files, &table->values,
                         &table->functions};
    for (size_t i = 0; i < USP_COUNT(parts); i++)
        *parts[i] = usp_span_from(all, usp_read_word(&header, word));
    table->function_count = (uint32_t)count;
    return !header.problem && (magic == go_1_18 || magic == go_1_20) && !padding && quantum &&
           pointer_size == word && count && count < usp_min(table->functions.size / 8, INT32_MAX);
}

static usp_span load(const usp_go_table *table, usp_span part, uint64_t offset, uint64_t size) {
    return usp_file_load_part(table->image->storage, part, offset, size);
}

/* UINT32_MAX, the format's own word for nothing, if it is not there. */
static uint32_t number_in(const usp_go_table *table, usp_span part, uint64_t offset) {
    usp_span bytes = load(table, part, offset, 4);
    return bytes.size == 4 ? usp_load32(bytes.data) : UINT32_MAX;
}

static uint64_t entry_of(const usp_go_table *table, uint32_t index) {
    return table->text + number_in(table, table->functions, 8 * (uint64_t)index);
}

static size_t fixed_size(const usp_go_table *table) {
    return table->has_start_line ? 44 : 40;
}

uint32_t usp_go_index_from(const usp_go_table *table, uint64_t address) {
    uint32_t low = 0, high = table->function_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (entry_of(table, middle + 1) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool usp_go_function_at(const usp_go_table *table, uint32_t index, usp_go_function *function) {
    enum { LONGEST_TAIL = 256 };
    if (index >= table->function_count)
        return false;
    size_t fixed = fixed_size(table);
    uint32_t offset = number_in(table, table->functions, 8 * (uint64_t)index + 4);
    function->code = (usp_range){entry_of(table, index), entry_of(table, index + 1)};
    function->record = load(table, table->functions, offset, fixed + LONGEST_TAIL);
    function->flags = function->record.size >= fixed ? function->record.data[fixed - 3] : 0;
    return function->record.size >= fixed && function->code.start < function->code.end;
}

bool usp_go_find(const usp_go_table *table, uint64_t address, usp_go_function *function) {
    return usp_go_function_at(table, usp_go_index_from(table, address), function) &&
           usp_range_holds(function->code, address);
}

static uint32_t field(const usp_go_function *function, uint64_t offset) {
    return usp_span_holds(function->record, offset, 4) ? usp_load32(function->record.data + offset)
                                                       : 0;
}

const char *usp_go_name(const usp_go_table *table, const usp_go_function *function) {
    const char *name = usp_file_string(table->image->storage, table->names, field(function, NAME));
    return name ? name : "";
}

/* A table of values is pairs of varints: a zigzag change of the value, and the length of the code
 * that has it. `row` is the last one read, even on failure. */
static bool value_at(const usp_go_table *table, const usp_go_function *function, uint32_t offset,
                     uint64_t address, int32_t *value, usp_range *row) {
    enum { LONGEST_PAIR = 10, LONGEST_TABLE = 1 << 20 };
    *row = (usp_range){function->code.start, function->code.start};
    uint64_t most = usp_min((address - row->start + 1) * LONGEST_PAIR, LONGEST_TABLE);
    usp_reader pairs = usp_reader_at(load(table, table->values, offset, offset ? most : 0), 0);
    for (uint32_t sum = UINT32_MAX; usp_reader_left(&pairs);) {
        bool is_first = !pairs.offset;
        uint32_t change = (uint32_t)usp_read_uleb(&pairs);
        if (!change && !is_first)
            break;
        sum += (change >> 1) ^ (0 - (change & 1));
        uint64_t length = (uint64_t)(uint32_t)usp_read_uleb(&pairs) * table->quantum;
        *row = (usp_range){row->end, usp_min(row->end + length, function->code.end)};
        *value = (int32_t)sum;
        if (address < row->end)
            return !pairs.problem;
    }
    return false;
}

bool usp_go_frame_size(const usp_go_table *table, const usp_go_function *function, uint64_t address,
                       int32_t *size, usp_range *row) {
    return value_at(table, function, field(function, SP_TABLE), address, size, row);
}

uint64_t usp_go_code_end(const usp_go_table *table, const usp_go_function *function) {
    int32_t size;
    usp_range row;
    usp_go_frame_size(table, function, function->code.end - 1, &size, &row);
    return row.end;
}

/* -1 if there is none. */
static int32_t value_of(const usp_go_table *table, const usp_go_function *function,
                        uint32_t table_field, uint64_t address) {
    int32_t value;
    usp_range row;
    bool is_there = value_at(table, function, field(function, table_field), address, &value, &row);
    return is_there ? value : -1;
}

static usp_go_place position_at(const usp_go_table *table, const usp_go_function *function,
                                uint64_t address) {
    int32_t file = value_of(table, function, FILE_TABLE, address);
    int32_t line = value_of(table, function, LINE_TABLE, address);
    if (file < 0 || line < 0)
        return (usp_go_place){0};
    uint64_t slot = (uint64_t)field(function, UNIT) + (uint32_t)file;
    uint32_t name = number_in(table, table->units, 4 * slot);
    return (usp_go_place){.file = usp_file_string(table->image->storage, table->files, name),
                          .line = (uint32_t)line};
}

/* The name's offset, and that of an instruction with the position of the call. */
static bool inlined_call_at(const usp_go_table *table, const usp_go_function *function,
                            uint64_t address, uint32_t *name, uint32_t *site) {
    uint32_t fixed = (uint32_t)fixed_size(table), tables = field(function, TABLE_COUNT);
    if (tables <= INLINE_INDEXES || function->record.data[fixed - 1] <= INLINE_TREE)
        return false;
    int32_t index = value_of(table, function, fixed + 4 * INLINE_INDEXES, address);
    uint32_t tree = field(function, fixed + 4 * ((uint64_t)tables + INLINE_TREE));
    if (index < 0 || tree == UINT32_MAX || !table->function_data)
        return false;
    uint64_t size = table->has_start_line ? 16 : 20, fields = table->has_start_line ? 4 : 12;
    usp_span call =
        usp_image_bytes(table->image, table->function_data + tree + (uint32_t)index * size, size);
    if (call.size < size)
        return false;
    *name = usp_load32(call.data + fields);
    *site = usp_load32(call.data + fields + 4);
    return *site < function->code.end - function->code.start;
}

size_t usp_go_places(const usp_go_table *table, const usp_go_function *function, uint64_t address,
                     usp_go_place *places, size_t capacity) {
    enum { DEEPEST = 256 };
    size_t count = 0;
    uint32_t name, site;
    for (int depth = 0; depth < DEEPEST && inlined_call_at(table, function, address, &name, &site);
         depth++) {
        if (count + 1 < capacity) {
            places[count] = position_at(table, function, address);
            places[count++].function = usp_file_string(table->image->storage, table->names, name);
        }
        address = function->code.start + site;
    }
    places[count] = position_at(table, function, address);
    places[count].function = usp_go_name(table, function);
    return count + 1;
}
