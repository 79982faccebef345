#include "symbols/dwarf/inflated.h"

#if USP_WITH_LIBDWARF

#include "symbols/finder/derived.h"

/* The offsets of the units follow, then their covers, and then the sections. A copy serves only
 * the release and the CPU that made it. */
typedef struct {
    uint64_t unit_count, cover_count;
    uint64_t section_sizes[USP_DEBUG_SECTION_COUNT];
} header;

static const char role[] = "dwarf";

/* Anything smaller is soon inflated, and anything larger is not to be copied unasked. */
static bool is_worth_keeping(const usp_dwarf_reader *reader) {
    enum { SMALLEST = 256 << 10, LARGEST = 256 << 20 };
    uint64_t size = 0;
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++)
        size += reader->dwarf->sections[i].size;
    return size >= SMALLEST && size <= LARGEST;
}

static bool is_compressed(const usp_dwarf_reader *reader) {
    return usp_section_is_compressed(&reader->file->image, ".debug_info");
}

void usp_keep_inflated(const usp_dwarf_reader *reader) {
    const usp_dwarf *dwarf = reader->dwarf;
    if (reader->problem.status != USP_OK || !is_compressed(reader) || !is_worth_keeping(reader))
        return;
    header head = {dwarf->units.count, .cover_count = reader->unit_covers.count};
    usp_span parts[3 + USP_DEBUG_SECTION_COUNT] = {
        {(const uint8_t *)&head, sizeof head},
        {(const uint8_t *)dwarf->units.items, dwarf->units.count * sizeof(uint64_t)},
        {(const uint8_t *)reader->unit_covers.items,
         reader->unit_covers.count * sizeof(usp_cover)}};
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++) {
        parts[3 + i] = dwarf->sections[i];
        head.section_sizes[i] = dwarf->sections[i].size;
    }
    usp_keep_derived(reader->provider, reader->file, role, parts, USP_COUNT(parts));
}

/* The next `count` items of the file, still to be loaded. */
static usp_span take(usp_reader *rest, uint64_t count, size_t size) {
    return usp_read_span(rest, count <= UINT32_MAX ? count * size : UINT64_MAX);
}

static bool copy_out(const usp_file *file, usp_span stored, void *buffer) {
    if (usp_file_load(file, stored).size != stored.size)
        return false;
    memcpy(buffer, stored.data, stored.size);
    return true;
}

static bool read_copy(const usp_file *file, usp_dwarf *dwarf, usp_covers *covers) {
    header head;
    usp_reader rest = usp_reader_at(file->bytes, 0);
    usp_span first = take(&rest, 1, sizeof head);
    if (rest.problem || !copy_out(file, first, &head))
        return false;
    usp_span units = take(&rest, head.unit_count, sizeof(uint64_t));
    usp_span index = take(&rest, head.cover_count, sizeof(usp_cover));
    for (size_t i = 0; i < USP_DEBUG_SECTION_COUNT; i++)
        dwarf->sections[i] = take(&rest, head.section_sizes[i], 1);
    if (rest.problem || !units.size || !index.size ||
        !usp_vector_reserve(&dwarf->units, (size_t)head.unit_count) ||
        !usp_vector_reserve(covers, (size_t)head.cover_count) ||
        !copy_out(file, units, dwarf->units.items) || !copy_out(file, index, covers->items))
        return false;
    for (size_t i = 0; i < head.cover_count; i++)
        if (covers->items[i].index >= head.unit_count)
            return false;
    dwarf->units.count = (size_t)head.unit_count;
    covers->count = (size_t)head.cover_count;
    return true;
}

bool usp_open_inflated(usp_dwarf_reader *reader) {
    usp_file *file = &reader->inflated.file;
    if (!is_compressed(reader) ||
        !usp_open_derived(reader->provider, reader->file, role, &reader->inflated))
        return false;
    usp_dwarf *dwarf = usp_alloc(1, sizeof *dwarf);
    if (dwarf)
        *dwarf = (usp_dwarf){.storage = file, .problem = &reader->problem};
    if (!dwarf || !read_copy(file, dwarf, &reader->unit_covers)) {
        usp_dwarf_close(dwarf);
        usp_close_derived(&reader->inflated);
        return false;
    }
    usp_dwarf_prepare(dwarf);
    reader->dwarf = dwarf;
    return true;
}

#endif
