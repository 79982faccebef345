/* A JIT's function table as an image. Its code and unwind data are scattered in the target, so
 * each piece is found through the entries and copied. */
#include "formats/pe/function_table.h"

#include "base/alloc.h"
#include "base/sorted.h"

#include <stdlib.h>

enum { MAX_CHAIN = 32, MAX_COPIED = 1 << 30, X64_CHAINED = 0x20 };

typedef struct {
    uint64_t base;
    usp_range code; /* What the table is for. */
    usp_function_table_memory memory;
    USP_VECTOR(usp_range) pieces;
    bool is_out_of_memory;
} finder;

static void want(finder *found, uint32_t rva, uint64_t size) {
    usp_range piece = {found->base + rva, found->base + rva + size};
    if (piece.end > piece.start && !usp_vector_push(&found->pieces, piece))
        found->is_out_of_memory = true;
}

/* Only the table's own code, or many tables could each have all of memory copied. */
static void want_code(finder *found, uint32_t rva, uint64_t size) {
    if (usp_range_holds(found->code, found->base + rva))
        want(found, rva, usp_min(size, found->code.end - (found->base + rva)));
}

static bool read_words(const finder *found, uint32_t rva, uint32_t *words, size_t count) {
    return found->memory.read(found->memory.context, found->base + rva, words, 4 * count) ==
           4 * count;
}

static void want_x64(finder *found, uint32_t entry[3]) {
    if (entry[1] > entry[0])
        want_code(found, entry[0], entry[1] - entry[0]);
    for (unsigned depth = 0; depth < MAX_CHAIN; depth++) {
        uint32_t next = entry[2] & ~1U, header;
        if (!(entry[2] & 1)) {
            if (!read_words(found, entry[2], &header, 1))
                return;
            uint32_t size = 4 + 2 * (uint32_t)usp_align_up((header >> 16) & 0xff, 2);
            want(found, entry[2], size);
            if (!(header & X64_CHAINED))
                return;
            next += size;
        }
        want(found, next, 12);
        if (!read_words(found, next, entry, 3))
            return;
    }
}

static void want_arm64(finder *found, const uint32_t entry[2]) {
    uint32_t header, extension = 0;
    if (entry[1] & 3) {
        want_code(found, entry[0], entry[1] & 0x1ffc);
        return;
    }
    if (!read_words(found, entry[1], &header, 1))
        return;
    want_code(found, entry[0], 4 * (uint64_t)(header & 0x3ffff));
    bool is_extended = !(header >> 22) && read_words(found, entry[1] + 4, &extension, 1);
    uint32_t scopes = is_extended ? extension & 0xffff : (header >> 22) & 31;
    uint32_t words = is_extended ? (extension >> 16) & 0xff : header >> 27;
    want(found, entry[1],
         4 * (uint64_t)(1 + is_extended + ((header >> 21) & 1 ? 0 : scopes) + words));
}

static size_t join_pieces(usp_range *pieces, size_t count) {
    usp_sort_by_key(pieces, count, sizeof *pieces);
    size_t joined = 0;
    for (size_t i = 0; i < count; i++) {
        if (joined && pieces[i].start <= pieces[joined - 1].end)
            pieces[joined - 1].end = usp_max(pieces[joined - 1].end, pieces[i].end);
        else
            pieces[joined++] = pieces[i];
    }
    return joined;
}

static usp_status copy_pieces(finder *found, usp_image *image, usp_arena *arena, usp_error *error) {
    usp_range code = found->code;
    if (found->is_out_of_memory)
        return usp_fail_no_memory(error);
    size_t count = join_pieces(found->pieces.items, found->pieces.count);
    image->segments = usp_arena_alloc(arena, count, sizeof *image->segments);
    if (!image->segments)
        return usp_fail_no_memory(error);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        usp_range piece = found->pieces.items[i];
        uint64_t size = piece.end - piece.start;
        uint64_t held = found->memory.readable(found->memory.context, piece.start, size);
        if (held > MAX_COPIED - total)
            return usp_fail(error, USP_ERROR_LIMIT, "a function table covers more than 1 GiB");
        total += held;
        uint8_t *bytes = usp_arena_alloc(arena, (size_t)held, 1);
        if (!bytes)
            return usp_fail_no_memory(error);
        usp_span copy = {
            bytes,
            held ? found->memory.read(found->memory.context, piece.start, bytes, (size_t)held) : 0};
        image->segments[i] = (usp_segment){piece.start, size, copy,
                                           piece.start < code.end && piece.end > code.start};
    }
    image->segment_count = count;
    return USP_OK;
}

static int compare_entries(const void *a, const void *b) {
    return (usp_load32(a) > usp_load32(b)) - (usp_load32(a) < usp_load32(b));
}

usp_status usp_function_table_copy(usp_image *image, usp_arena *arena,
                                   const usp_function_table *table,
                                   usp_function_table_memory memory, usp_error *error) {
    size_t entry_size = usp_function_entry_size(image->arch->cpu);
    if (!entry_size)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "%s has no function tables",
                        usp_cpu_name(image->arch->cpu));
    size_t count = table->entries.size / entry_size;
    uint8_t *entries = usp_arena_alloc(arena, count, entry_size);
    if (!entries)
        return usp_fail_no_memory(error);
    if (count)
        memcpy(entries, table->entries.data, count * entry_size);
    qsort(entries, count, entry_size, compare_entries);

    finder found = {table->base, {image->base, image->base + image->size}, .memory = memory};
    for (size_t i = 0; i < count; i++) {
        uint32_t entry[3];
        memcpy(entry, entries + i * entry_size, entry_size);
        if (image->arch->cpu == USP_CPU_ARM64)
            want_arm64(&found, entry);
        else
            want_x64(&found, entry);
    }
    usp_status status = copy_pieces(&found, image, arena, error);
    usp_free(found.pieces.items);
    usp_function_table copy = {{entries, count * entry_size}, table->base, table->is_cut};
    if (status == USP_OK && !usp_function_table_add(image, arena, &copy))
        return usp_fail_no_memory(error);
    return status;
}
