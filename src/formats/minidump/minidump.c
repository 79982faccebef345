#include "formats/minidump/minidump.h"

#include "base/utf16.h"

enum { HEADER_SIZE = 32, DIRECTORY_ENTRY_SIZE = 12, VERSION = 0xa793 };

bool usp_is_minidump(usp_span start) {
    return usp_span_starts_with(start, "MDMP", 4);
}

usp_status usp_minidump_open(usp_minidump *dump, const usp_file *storage, usp_span file,
                             usp_error *error) {
    if (file.size < HEADER_SIZE)
        return usp_fail(error, USP_ERROR_FORMAT, "the minidump is cut inside its header");
    if (usp_load16(file.data + 4) != VERSION)
        return usp_fail(error, USP_ERROR_FORMAT, "the minidump has the unknown version 0x%x",
                        usp_load16(file.data + 4));
    uint64_t size = (uint64_t)usp_load32(file.data + 8) * DIRECTORY_ENTRY_SIZE;
    *dump = (usp_minidump){
        file, storage, usp_file_load_part(storage, file, usp_load32(file.data + 12), size), false};
    dump->is_cut = dump->directory.size < size;
    if (dump->directory.size < DIRECTORY_ENTRY_SIZE)
        return usp_fail(error, USP_ERROR_FORMAT, "the minidump's list of streams is %s",
                        size ? "past the end of the file" : "empty");
    return USP_OK;
}

usp_span usp_minidump_stored(const usp_minidump *dump, const uint8_t location[8]) {
    uint32_t offset = usp_load32(location + 4);
    return usp_span_clip(dump->file, offset, offset ? usp_load32(location) : 0);
}

usp_span usp_minidump_location(const usp_minidump *dump, const uint8_t location[8]) {
    return usp_file_load(dump->storage, usp_minidump_stored(dump, location));
}

usp_stream usp_minidump_stream(const usp_minidump *dump, usp_stream_kind kind) {
    for (size_t at = 0; dump->directory.size - at >= DIRECTORY_ENTRY_SIZE;
         at += DIRECTORY_ENTRY_SIZE) {
        const uint8_t *entry = dump->directory.data + at;
        if (usp_load32(entry) == (uint32_t)kind)
            return (usp_stream){usp_minidump_location(dump, entry + 4), usp_load32(entry + 4)};
    }
    return (usp_stream){0};
}

static usp_minidump_list list_in(usp_stream stream, size_t header_size, size_t item_size,
                                 uint64_t stated_count) {
    usp_span items = usp_span_from(stream.bytes, header_size);
    size_t count = usp_clamp(stated_count, items.size / item_size);
    bool lacks_header = stream.stated_size && stream.bytes.size < header_size;
    return (usp_minidump_list){items.data, item_size, count, stated_count,
                               count < stated_count || lacks_header};
}

usp_minidump_list usp_minidump_plain_list(const usp_minidump *dump, usp_stream_kind kind,
                                          size_t item_size) {
    usp_stream stream = usp_minidump_stream(dump, kind);
    usp_reader header = {.span = stream.bytes};
    uint64_t count = usp_read32(&header);
    /* Some of Breakpad's writers align the items to 8 bytes. */
    bool is_padded = stream.stated_size == 8 + count * item_size;
    return list_in(stream, is_padded ? 8 : 4, item_size, count);
}

usp_minidump_list usp_minidump_sized_list(const usp_minidump *dump, usp_stream_kind kind,
                                          size_t least_item_size) {
    usp_stream stream = usp_minidump_stream(dump, kind);
    usp_reader header = {.span = stream.bytes};
    uint32_t header_size = usp_read32(&header), item_size = usp_read32(&header);
    uint32_t count = usp_read32(&header);
    if (header.problem || item_size < least_item_size)
        return (usp_minidump_list){.stated_count = count, .is_cut = stream.stated_size != 0};
    return list_in(stream, header_size, item_size, count);
}

const char *usp_minidump_string(const usp_minidump *dump, const usp_minidump_list *list,
                                uint64_t offset, usp_arena *arena) {
    /* All items can point to one string, so each gets only its share of the file and some slack. */
    enum { LONGEST_PATH_SIZE = 2 * 32767, SLACK = 16 << 20 };
    uint64_t share = (dump->file.size + (uint64_t)SLACK) / usp_max(list->count, 1);
    usp_reader head = {.span = usp_file_load_part(dump->storage, dump->file, offset, 4)};
    uint64_t size = offset ? usp_min(usp_read32(&head), usp_min(share, LONGEST_PATH_SIZE)) : 0;
    usp_span units = usp_file_load_part(dump->storage, dump->file, offset + 4, size);
    return usp_arena_utf16(arena, units);
}
