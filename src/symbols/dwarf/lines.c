/* A unit's line table. */
#include "symbols/dwarf/units.h"

#if USP_WITH_LIBDWARF

typedef struct {
    usp_dwarf_reader *reader;
    usp_unit *unit;
    size_t first_row; /* Of the sequence that is being read. */
} builder;

static void add_file(void *context, uint64_t number, const char *directory, const char *name) {
    const builder *into = context;
    while (into->unit->files.count <= number)
        if (!usp_dwarf_check_memory(into->reader,
                                    usp_vector_push(&into->unit->files, (usp_source_file){0})))
            return;
    into->unit->files.items[number] = (usp_source_file){directory, name, NULL};
}

static void add_row(void *context, usp_line_row row, bool ends_sequence) {
    builder *into = context;
    usp_unit *unit = into->unit;
    size_t count = unit->rows.count - into->first_row;
    if (!ends_sequence) {
        /* Of several rows for one address, the last counts. */
        if (count && unit->rows.items[unit->rows.count - 1].address == row.address)
            unit->rows.count--;
        usp_dwarf_check_memory(into->reader, usp_vector_push(&unit->rows, row));
        return;
    }
    uint64_t start = count ? unit->rows.items[into->first_row].address : 0;
    usp_cover sequence = {{start, row.address, 0}, (uint32_t)into->first_row, (uint32_t)count};
    if (!usp_dwarf_is_live(into->reader, start) ||
        !usp_dwarf_check_memory(into->reader, usp_vector_push(&unit->sequences, sequence)))
        unit->rows.count = into->first_row;
    into->first_row = unit->rows.count;
}

void usp_unit_read_lines(usp_dwarf_reader *reader, usp_unit *unit) {
    usp_line_visitor visitor = {&(builder){reader, unit, 0}, add_file, add_row};
    usp_dwarf_lines(reader->dwarf, &unit->header, &visitor);
    usp_intervals_index(unit->sequences.items, unit->sequences.count, sizeof(usp_cover));
}

/* Folded functions leave several sequences for the same code; linkers keep the first function. */
const usp_line_row *usp_unit_row_at(const usp_unit *unit, uint64_t address) {
    usp_interval_search search = usp_intervals_at(&unit->sequences, address);
    const usp_cover *first = NULL;
    for (const usp_cover *sequence; (sequence = usp_intervals_next(&search));)
        if (!first || sequence->index < first->index)
            first = sequence;
    if (!first)
        return NULL;
    const usp_line_row *rows = unit->rows.items + first->index;
    /* Rows are seldom in the cache, and a search that branches lets the CPU fetch ahead. */
    size_t low = 0, high = first->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rows[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &rows[low - 1] : NULL;
}

/* In the style of whichever system the compiler ran on. */
static bool is_absolute(const char *path) {
    return path[0] == '/' || path[0] == '\\' || (path[0] && path[1] == ':');
}

static const char *join(usp_dwarf_reader *reader, const char *directory, const char *name) {
    if (!directory || !directory[0] || is_absolute(name))
        return name;
    size_t length = strlen(directory), name_size = strlen(name) + 1;
    char *path = usp_arena_alloc(&reader->arena, length + 1 + name_size, 1);
    if (!path)
        return name;
    memcpy(path, directory, length + 1);
    if (!strchr("/\\", path[length - 1]))
        path[length++] = '/';
    memcpy(path + length, name, name_size);
    return path;
}

const char *usp_unit_file(usp_dwarf_reader *reader, usp_unit *unit, uint32_t number) {
    usp_source_file *file = number < unit->files.count ? &unit->files.items[number] : NULL;
    if (!file || !file->name)
        return NULL;
    if (!file->path) {
        /* Since version 5 the table repeats the unit's directory, which may be relative. */
        bool is_own =
            file->directory && unit->directory && !strcmp(file->directory, unit->directory);
        file->path = join(reader, is_own ? NULL : unit->directory,
                          join(reader, file->directory, file->name));
    }
    return file->path;
}

#endif
