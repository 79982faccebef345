/* The minidump container: its streams, and the lists and strings in them. Whatever is cut is
 * returned as far as it goes, and marked. */
#ifndef USP_FORMATS_MINIDUMP_MINIDUMP_H
#define USP_FORMATS_MINIDUMP_MINIDUMP_H

#include "base/arena.h"
#include "base/file.h"

typedef enum usp_stream_kind {
    USP_STREAM_THREADS = 3,
    USP_STREAM_MODULES = 4,
    USP_STREAM_MEMORY = 5,
    USP_STREAM_EXCEPTION = 6,
    USP_STREAM_SYSTEM = 7,
    USP_STREAM_THREADS_EX = 8,
    USP_STREAM_MEMORY_64 = 9,
    USP_STREAM_HANDLES = 12,
    USP_STREAM_FUNCTION_TABLES = 13,
    USP_STREAM_UNLOADED_MODULES = 14,
    USP_STREAM_MISC = 15,
    USP_STREAM_MEMORY_INFO = 16,
    USP_STREAM_THREAD_NAMES = 24,
    USP_STREAM_CRASHPAD = 0x43500001,
    USP_STREAM_BREAKPAD = 0x47670001,
    USP_STREAM_ASSERTION = 0x47670002,
    USP_STREAM_LINUX_CPU = 0x47670003,
    USP_STREAM_LINUX_STATUS = 0x47670004,
    USP_STREAM_LINUX_RELEASE = 0x47670005,
    USP_STREAM_LINUX_COMMAND = 0x47670006,
    USP_STREAM_LINUX_MAPS = 0x47670009,
    USP_STREAM_MAC_CRASH_INFO = 0x4d7a0001,
    USP_STREAM_MAC_BOOT_ARGUMENTS = 0x4d7a0002,
    USP_STREAM_LINUX_LIMITS = 0x4d7a0003,
    USP_STREAM_WRITER_ERRORS = 0x4d7a0004
} usp_stream_kind;

typedef struct usp_minidump {
    usp_span file; /* Streams and strings are loaded as they are asked for. */
    const usp_file *storage;
    usp_span directory;
    bool is_cut; /* The directory is. */
} usp_minidump;

typedef struct usp_stream {
    usp_span bytes; /* Empty if the dump has none. */
    uint32_t stated_size;
} usp_stream;

typedef struct usp_minidump_list {
    const uint8_t *items;
    size_t item_size;
    size_t count; /* Of the items that are whole. */
    uint64_t stated_count;
    bool is_cut;
} usp_minidump_list;

bool usp_is_minidump(usp_span start);
usp_status usp_minidump_open(usp_minidump *dump, const usp_file *storage, usp_span file,
                             usp_error *error);

usp_stream usp_minidump_stream(const usp_minidump *dump, usp_stream_kind kind);

/* A stream that is a 32-bit count and then items. */
usp_minidump_list usp_minidump_plain_list(const usp_minidump *dump, usp_stream_kind kind,
                                          size_t item_size);

/* A stream whose header gives its own size, that of an item, and a count. */
usp_minidump_list usp_minidump_sized_list(const usp_minidump *dump, usp_stream_kind kind,
                                          size_t least_item_size);

static inline const uint8_t *usp_minidump_item(const usp_minidump_list *list, size_t index) {
    return list->items + index * list->item_size;
}

/* What a size and an offset at `location` point to. An offset of 0 points to nothing. */
usp_span usp_minidump_stored(const usp_minidump *dump, const uint8_t location[8]);

/* The same, loaded. */
usp_span usp_minidump_location(const usp_minidump *dump, const uint8_t location[8]);

/* The UTF-16 string at `offset` that an item of `list` points to, as UTF-8; "" if it is not there,
 * and NULL if out of memory. */
const char *usp_minidump_string(const usp_minidump *dump, const usp_minidump_list *list,
                                uint64_t offset, usp_arena *arena);

#endif
