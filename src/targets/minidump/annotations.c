/* The streams of named texts that Crashpad and Breakpad add to a minidump. */
#include "base/match.h"
#include "base/text.h"
#include "targets/minidump/source.h"

#include <inttypes.h>

typedef struct {
    usp_target *target;
    const usp_minidump *dump;
    uint64_t allowance; /* Of list items: any number of modules can point to one list. */
} source;

static void add(const source *in, int32_t module, const char *group, const char *key,
                usp_span value) {
    if (value.size)
        usp_target_annotate(in->target, module, group, usp_span_of_text(key), value);
}

/* A 32-bit size, and then that many bytes. */
static usp_span bytes_at(const usp_minidump *dump, const uint8_t offset[4]) {
    uint32_t at = usp_load32(offset);
    usp_reader head = {.span = usp_file_load_part(dump->storage, dump->file, at, at ? 4 : 0)};
    return usp_file_load_part(dump->storage, dump->file, at + (uint64_t)4, usp_read32(&head));
}

static usp_minidump_list list_at(source *in, const uint8_t location[8], size_t item_size) {
    usp_reader reader = {.span = usp_minidump_location(in->dump, location)};
    uint32_t stated = usp_read32(&reader);
    size_t count = usp_clamp(usp_min(stated, in->allowance), usp_reader_left(&reader) / item_size);
    in->allowance -= count;
    return (usp_minidump_list){usp_read_span(&reader, count * item_size).data, item_size, count,
                               stated, count < stated};
}

static void add_dictionary(source *in, int32_t module, const uint8_t location[8]) {
    usp_minidump_list list = list_at(in, location, 8);
    usp_minidump_warn_if_cut(in->target, &list, "annotations");
    for (size_t i = 0; i < list.count; i++)
        usp_target_annotate(in->target, module, "annotations",
                            bytes_at(in->dump, usp_minidump_item(&list, i)),
                            bytes_at(in->dump, usp_minidump_item(&list, i) + 4));
}

/* These have no keys, so they are numbered. */
static void add_list(source *in, int32_t module, const uint8_t location[8]) {
    usp_minidump_list list = list_at(in, location, 4);
    for (size_t i = 0; i < list.count; i++) {
        char key[24];
        usp_text text = usp_text_in(key, sizeof key);
        usp_text_add(&text, "%zu", i);
        add(in, module, "annotations", key, bytes_at(in->dump, usp_minidump_item(&list, i)));
    }
}

/* A value of one of the program's own types is given in hex. */
static void add_objects(source *in, int32_t module, const uint8_t location[8]) {
    enum { INVALID = 0, STRING = 1 };
    usp_minidump_list list = list_at(in, location, 12);
    for (size_t i = 0; i < list.count; i++) {
        const uint8_t *entry = usp_minidump_item(&list, i);
        uint16_t type = usp_load16(entry + 4);
        usp_span value = bytes_at(in->dump, entry + 8);
        char hex[2 * 1024 + 1];
        if (type != STRING) {
            usp_text text = usp_text_in(hex, sizeof hex);
            usp_text_add_hex(&text, value, false);
            value = usp_span_of_text(hex);
        }
        if (type != INVALID)
            usp_target_annotate(in->target, module, "annotations", bytes_at(in->dump, entry),
                                value);
    }
}

static void add_uuid(const source *in, const char *key, const uint8_t guid[16]) {
    char uuid[40];
    usp_text text = usp_text_in(uuid, sizeof uuid);
    usp_text_add(&text, "%08x-%04x-%04x-%02x%02x-", usp_load32(guid), usp_load16(guid + 4),
                 usp_load16(guid + 6), guid[8], guid[9]);
    usp_text_add_hex(&text, (usp_span){guid + 10, 6}, false);
    if (usp_load64(guid) || usp_load64(guid + 8))
        add(in, -1, "report", key, usp_span_of_text(uuid));
}

static void add_crashpad(source *in) {
    enum { SIZE = 52, LINK_SIZE = 12, MODULE_SIZE = 28 };
    usp_span info = usp_minidump_stream(in->dump, USP_STREAM_CRASHPAD).bytes;
    if (info.size < SIZE)
        return;
    add_dictionary(in, -1, info.data + 36);
    usp_minidump_list links = list_at(in, info.data + 44, LINK_SIZE);
    for (size_t i = 0; i < links.count; i++) {
        uint32_t index = usp_load32(usp_minidump_item(&links, i));
        int32_t module = index < in->target->modules.count ? (int32_t)index : -1;
        usp_span own = usp_minidump_location(in->dump, usp_minidump_item(&links, i) + 4);
        if (own.size < MODULE_SIZE)
            continue;
        add_dictionary(in, module, own.data + 12);
        add_objects(in, module, own.data + 20);
        add_list(in, module, own.data + 4);
    }
    add_uuid(in, "report_id", info.data + 4);
    add_uuid(in, "client_id", info.data + 20);
}

static int32_t module_at_path(const usp_target *target, const char *path) {
    for (size_t i = 0; i < target->modules.count; i++)
        if (strcmp(target->modules.items[i]->info.path, path) == 0)
            return (int32_t)i;
    return -1;
}

/* What libraries had left in their __crash_info sections, as abort() does its message. */
static void add_mac_record(const source *in, usp_span record, uint32_t strings_offset) {
    static const char *const texts[] = {"message", "signature", "backtrace", "message2"};
    static const char *const numbers[] = {"thread", "dialog_mode", "abort_cause"};
    usp_reader strings = usp_reader_at(record, strings_offset);
    int32_t module = module_at_path(in->target, usp_read_string(&strings));
    for (size_t i = 0; i < USP_COUNT(texts); i++)
        add(in, module, "crash_info", texts[i], usp_span_of_text(usp_read_string(&strings)));
    usp_reader fixed = usp_reader_at(usp_span_clip(record, 0, strings_offset), 16);
    for (size_t i = 0; i < USP_COUNT(numbers); i++) {
        uint64_t number = usp_read64(&fixed);
        char hex[24];
        usp_text text = usp_text_in(hex, sizeof hex);
        if (number)
            usp_text_add(&text, "0x%" PRIx64, number);
        add(in, module, "crash_info", numbers[i], usp_span_of_text(hex));
    }
}

static void add_mac(const source *in) {
    enum { MOST_RECORDS = 20 };
    usp_reader boot =
        usp_reader_at(usp_minidump_stream(in->dump, USP_STREAM_MAC_BOOT_ARGUMENTS).bytes, 4);
    const char *arguments = usp_minidump_string(in->dump, &(usp_minidump_list){0},
                                                usp_read64(&boot), &in->target->arena);
    add(in, -1, "report", "boot_args", usp_span_of_text(arguments ? arguments : ""));
    usp_reader reader =
        usp_reader_at(usp_minidump_stream(in->dump, USP_STREAM_MAC_CRASH_INFO).bytes, 4);
    uint32_t count = usp_read32(&reader), strings_offset = usp_read32(&reader);
    for (uint32_t i = 0; i < usp_min(count, MOST_RECORDS) && usp_reader_left(&reader) >= 8; i++)
        add_mac_record(in, usp_minidump_location(in->dump, usp_read_span(&reader, 8).data),
                       strings_offset);
}

/* /etc/lsb-release, or else /etc/os-release. */
static void add_release(const source *in) {
    static const char *const keys[][3] = {{"id", "DISTRIB_ID=", "ID="},
                                          {"release", "DISTRIB_RELEASE=", "VERSION_ID="},
                                          {"codename", "DISTRIB_CODENAME=", "VERSION_CODENAME="},
                                          {"description", "DISTRIB_DESCRIPTION=", "PRETTY_NAME="}};
    char *text = usp_minidump_text(in->dump, USP_STREAM_LINUX_RELEASE), *rest = text;
    for (const char *at; text && (at = usp_next_line(&rest));) {
        for (size_t i = 0; i < USP_COUNT(keys); i++) {
            if (!usp_match(&at, keys[i][1]) && !usp_match(&at, keys[i][2]))
                continue;
            usp_match(&at, "\"");
            add(in, -1, "lsb_release", keys[i][0], usp_trimmed(at, at + strcspn(at, "\"")));
            break;
        }
    }
    usp_free(text);
}

/* "Max open files     1024     4096     files" has the value "1024 4096 files". */
static void add_limits(const source *in) {
    char *text = usp_minidump_text(in->dump, USP_STREAM_LINUX_LIMITS), *rest = text;
    for (char *line; text && (line = usp_next_line(&rest));) {
        char *gap = strstr(line, "  "), *end = gap;
        if (!gap || strncmp(line, "Max ", 4) != 0)
            continue;
        for (const char *from = gap; *from; from++)
            if (from[0] != ' ' || from[1] != ' ')
                *end++ = *from;
        usp_target_annotate(in->target, -1, "limits", usp_trimmed(line, gap),
                            usp_trimmed(gap, end));
    }
    usp_free(text);
}

void usp_minidump_add_annotations(usp_target *target, const usp_minidump *dump) {
    source in = {target, dump, dump->file.size / 4};
    add_crashpad(&in);
    add(&in, -1, "report", "writer_errors",
        usp_minidump_stream(dump, USP_STREAM_WRITER_ERRORS).bytes);
    add_mac(&in);
    add_release(&in);
    add_limits(&in);
}
