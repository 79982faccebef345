/* The memory in a minidump, which stays in the file until it is read, and what it says of the rest.
 */
#include "targets/minidump/source.h"

#include <inttypes.h>

typedef struct {
    usp_target *target;
    const usp_minidump *dump;
    uint64_t missing; /* Bytes that are listed but lie past the end of the file. */
} collector;

static bool hold(collector *in, uint64_t address, uint64_t offset, uint64_t size) {
    size = usp_min(size, UINT64_MAX - address);
    usp_span bytes = usp_span_clip(in->dump->file, offset, size);
    in->missing += size - bytes.size;
    return !bytes.size || usp_vector_push(&in->target->regions.held, (usp_region){address, bytes});
}

/* In a full dump, a descriptor with no offset refers to the 64-bit list. */
static bool hold_descriptor(collector *in, const uint8_t *descriptor) {
    uint32_t offset = usp_load32(descriptor + 12);
    return !offset || hold(in, usp_load64(descriptor), offset, usp_load32(descriptor + 8));
}

static bool hold_list(collector *in) {
    usp_minidump_list list = usp_minidump_plain_list(in->dump, USP_STREAM_MEMORY, 16);
    usp_minidump_warn_if_cut(in->target, &list, "memory ranges");
    for (size_t i = 0; i < list.count; i++)
        if (!hold_descriptor(in, usp_minidump_item(&list, i)))
            return false;
    return true;
}

/* The ranges of this list lie back to back in the file. */
static bool hold_list_64(collector *in) {
    usp_stream stream = usp_minidump_stream(in->dump, USP_STREAM_MEMORY_64);
    usp_reader reader = {.span = stream.bytes};
    uint64_t count = usp_read64(&reader), offset = usp_read64(&reader);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t address = usp_read64(&reader), size = usp_read64(&reader);
        if (reader.problem)
            break;
        if (!hold(in, address, offset, size))
            return false;
        offset += usp_min(size, UINT64_MAX - offset);
    }
    if (stream.stated_size && reader.problem)
        usp_target_warn(in->target, "the list of the full dump's memory ranges is cut or damaged");
    return true;
}

static bool add_windows_mappings(usp_target *target, const usp_minidump *dump) {
    enum { ENTRY_SIZE = 48, COMMITTED = 0x1000, ANY_EXECUTE = 0xf0 };
    usp_minidump_list list = usp_minidump_sized_list(dump, USP_STREAM_MEMORY_INFO, ENTRY_SIZE);
    usp_minidump_warn_if_cut(target, &list, "memory protections");
    for (size_t i = 0; i < list.count; i++) {
        const uint8_t *entry = usp_minidump_item(&list, i);
        usp_mapping mapping = {usp_load64(entry), usp_load64(entry + 24),
                               (usp_load32(entry + 36) & ANY_EXECUTE) != 0};
        if (usp_load32(entry + 32) == COMMITTED &&
            !usp_vector_push(&target->regions.mappings, mapping))
            return false;
    }
    target->regions.lists_every_mapping = target->regions.mappings.count && !list.is_cut;
    return true;
}

/* Reads digits up to and including the byte that ends them. */
static uint64_t read_hex(usp_reader *line, char end) {
    static const char digits[] = "0123456789abcdef";
    uint64_t value = 0;
    for (uint8_t next; (next = usp_read8(line)) != (uint8_t)end && !line->problem;) {
        const char *digit = next ? strchr(digits, next) : NULL;
        if (digit)
            value = value << 4 | (uint64_t)(digit - digits);
        else
            usp_reader_fail(line, "not a number");
    }
    return value;
}

static bool add_linux_mappings(usp_target *target, usp_stream maps) {
    bool is_whole = maps.bytes.size == maps.stated_size;
    for (usp_span text = maps.bytes; text.size && text.data[0];) {
        const uint8_t *end = memchr(text.data, '\n', text.size);
        usp_reader line = {.span = {text.data, end ? (size_t)(end - text.data) : text.size}};
        text = usp_span_from(text, line.span.size + 1);
        uint64_t start = read_hex(&line, '-'), limit = read_hex(&line, ' ');
        usp_span rights = usp_read_span(&line, 4);
        if (!rights.size || limit <= start)
            is_whole = false;
        else if (!usp_vector_push(&target->regions.mappings,
                                  (usp_mapping){start, limit - start, rights.data[2] == 'x'}))
            return false;
    }
    if (!is_whole)
        usp_target_warn(target, "the list of Linux mappings is cut or damaged");
    target->regions.lists_every_mapping = is_whole && target->regions.mappings.count;
    return true;
}

bool usp_minidump_add_memory(usp_target *target, const usp_minidump *dump,
                             const usp_minidump_list *threads) {
    collector in = {target, dump, 0};
    if (!hold_list(&in) || !hold_list_64(&in))
        return false;
    uint64_t missing = in.missing;
    /* Stacks are normally in the lists too, so they count only if those tell nothing. */
    for (size_t i = 0; i < threads->count; i++)
        if (!hold_descriptor(&in, usp_minidump_item(threads, i) + USP_THREAD_STACK_ADDRESS))
            return false;
    if (in.missing)
        usp_target_warn(target, "the dump is cut: %" PRIu64 " bytes of memory are missing",
                        missing ? missing : in.missing);
    usp_stream maps = usp_minidump_stream(dump, USP_STREAM_LINUX_MAPS);
    if (maps.stated_size ? !add_linux_mappings(target, maps) : !add_windows_mappings(target, dump))
        return false;
    if (!usp_regions_seal_for_file(&target->regions, dump->file.size))
        usp_target_warn(target, "the dump lists more memory than it can hold; some is left out");
    return true;
}
