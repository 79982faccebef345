#include "formats/etl/buffer.h"

/* The third byte of an event. Each kind of header has one for 32 bits and one for 64. */
enum {
    SYSTEM_32 = 0x01,
    SYSTEM_64 = 0x02,
    COMPACT_32 = 0x03,
    COMPACT_64 = 0x04,
    FULL_32 = 0x0a,
    PERFINFO_32 = 0x10,
    PERFINFO_64 = 0x11,
    MANIFEST_32 = 0x12,
    MANIFEST_64 = 0x13,
    FULL_64 = 0x14
};

bool usp_etl_read_buffer(usp_span header, usp_etl_buffer *buffer) {
    enum { COMPRESSED = 0x40, HAS_WIDE_PROCESSOR = 0x20 };
    if (header.size < USP_ETL_BUFFER_HEADER)
        return false;
    uint32_t size = usp_load32(header.data), filled = usp_load32(header.data + 48);
    uint16_t flags = usp_load16(header.data + 52);
    filled = filled ? filled : usp_load32(header.data + 4);
    if (!(flags & COMPRESSED))
        filled = (uint32_t)usp_min(filled, size);
    *buffer = (usp_etl_buffer){
        .stored_size = size - USP_ETL_BUFFER_HEADER,
        .events_size = filled > USP_ETL_BUFFER_HEADER ? filled - USP_ETL_BUFFER_HEADER : 0,
        .processor = flags & HAS_WIDE_PROCESSOR ? usp_load16(header.data + 40) : header.data[40],
        .is_compressed = flags & COMPRESSED};
    return size >= USP_ETL_BUFFER_HEADER && usp_max(size, filled) <= USP_ETL_LARGEST_BUFFER;
}

/* Tools that write a trace anew give the kernel's events GUIDs too. */
static usp_etl_provider read_provider(usp_reader *reader) {
    static const struct {
        uint32_t first;
        uint16_t second, third;
        uint64_t rest;
        usp_etl_provider provider;
    } known[] = {
        {0xe13c0d23, 0xccbc, 0x4e12, 0x931bd9cc2eee27e4, USP_ETL_CLR},
        {0xa669021c, 0xc450, 0x4609, 0xa0355af59af4df18, USP_ETL_CLR_RUNDOWN},
        {0xb3e675d7, 0x2554, 0x4f18, 0x830b2762732560de, USP_ETL_IMAGE_ID},
        {0x9b79ee91, 0xb5fd, 0x41c0, 0xa2434248e266e9d0, USP_ETL_SYSTEM_CONFIG},
        {0x222962ab, 0x6180, 0x4b88, 0xa825346b75f2a24a, USP_ETL_HEAP},
        {0xdef2fe46, 0x7bd6, 0x4b80, 0xbd94f57fe20d0ce3, USP_ETL_STACK_WALK},
        {0xce1dbfb4, 0x137e, 0x4da6, 0x87b03f59aa102cbc, USP_ETL_PERFINFO},
        {0x2cb15d1d, 0x5fc1, 0x11d2, 0xabe100a0c911f518, USP_ETL_IMAGE},
        {0x3d6fa8d0, 0xfe05, 0x11d0, 0x9dda00c04fd7ba7c, USP_ETL_PROCESS},
        {0x3d6fa8d1, 0xfe05, 0x11d0, 0x9dda00c04fd7ba7c, USP_ETL_THREAD},
    };
    uint32_t first = usp_read32(reader);
    uint16_t second = usp_read16(reader), third = usp_read16(reader);
    usp_span tail = usp_read_span(reader, 8);
    for (size_t i = 0; i < USP_COUNT(known); i++) {
        if (known[i].first != first || known[i].second != second || known[i].third != third)
            continue;
        uint64_t rest = 0;
        for (size_t at = 0; at < tail.size; at++)
            rest = rest << 8 | tail.data[at];
        if (known[i].rest == rest)
            return known[i].provider;
    }
    return USP_ETL_OTHER;
}

static void read_ids_and_time(usp_reader *reader, usp_etl_event *event) {
    event->thread_id = usp_read32(reader);
    event->pid = usp_read32(reader);
    event->time = usp_read64(reader);
}

static void read_kernel_header(usp_reader *reader, uint8_t kind, usp_etl_event *event) {
    enum { COUNTERS_SHIFT = 8, COUNTERS_MASK = 7, HAS_PEBS_INDEX = 0x8000 };
    uint16_t version = usp_read16(reader);
    event->version = (uint8_t)version;
    usp_reader_skip(reader, 4);
    event->type = usp_read8(reader);
    event->provider = usp_read8(reader);
    if (kind == PERFINFO_32 || kind == PERFINFO_64)
        event->time = usp_read64(reader);
    else
        read_ids_and_time(reader, event);
    unsigned extras =
        (unsigned)((version >> COUNTERS_SHIFT & COUNTERS_MASK) + !!(version & HAS_PEBS_INDEX));
    usp_reader_skip(reader, 8 * (extras + (kind == SYSTEM_32 || kind == SYSTEM_64)));
}

static void read_full_header(usp_reader *reader, usp_etl_event *event) {
    usp_reader_skip(reader, 4);
    event->type = usp_read8(reader);
    usp_reader_skip(reader, 1);
    event->version = (uint8_t)usp_read16(reader);
    read_ids_and_time(reader, event);
    event->provider = read_provider(reader);
    usp_reader_skip(reader, 8);
}

static void read_manifest_header(usp_reader *reader, usp_etl_event *event) {
    enum { HAS_EXTENSIONS = 1, ANOTHER_FOLLOWS = 1 };
    usp_reader_skip(reader, 4);
    bool has_extension = usp_read32(reader) & HAS_EXTENSIONS;
    read_ids_and_time(reader, event);
    event->provider = read_provider(reader);
    uint16_t id = usp_read16(reader);
    event->version = usp_read8(reader);
    usp_reader_skip(reader, 2);
    uint8_t opcode = usp_read8(reader);
    event->type = event->provider >= USP_ETL_CLR ? id : opcode;
    usp_reader_skip(reader, 34);
    while (has_extension) {
        usp_reader_skip(reader, 4);
        has_extension = usp_read16(reader) & ANOTHER_FOLLOWS;
        usp_reader_skip(reader, usp_align_up(usp_read16(reader), 8));
    }
}

bool usp_etl_next_event(usp_reader *events, usp_etl_event *event) {
    enum { SMALLEST = 8, IS_EVENT = 0x80, HAS_KIND = 0x40 };
    if (usp_reader_left(events) < SMALLEST)
        return false;
    const uint8_t *start = events->span.data + events->offset;
    if (usp_load32(start) == UINT32_MAX) /* Padding. */
        return false;
    uint8_t kind = start[3] & HAS_KIND ? start[2] : 0;
    bool is_kernel =
        (kind >= SYSTEM_32 && kind <= COMPACT_64) || kind == PERFINFO_32 || kind == PERFINFO_64;
    uint16_t size = usp_load16(start + (is_kernel ? 4 : 0));
    if (!(start[3] & IS_EVENT) || size < SMALLEST)
        usp_reader_fail(events, "an event has no header");
    usp_reader reader = {.span = usp_read_span(events, size)};
    usp_reader_skip(events, usp_min(usp_align_up(size, 8) - size, usp_reader_left(events)));

    bool is_narrow = kind == SYSTEM_32 || kind == COMPACT_32 || kind == PERFINFO_32 ||
                     kind == FULL_32 || kind == MANIFEST_32;
    *event = (usp_etl_event){.provider = USP_ETL_OTHER, .word_size = is_narrow ? 4 : 8};
    if (is_kernel)
        read_kernel_header(&reader, kind, event);
    else if (kind == FULL_32 || kind == FULL_64)
        read_full_header(&reader, event);
    else if (kind == MANIFEST_32 || kind == MANIFEST_64)
        read_manifest_header(&reader, event);
    if (reader.problem)
        event->provider = USP_ETL_OTHER;
    event->payload = usp_span_from(reader.span, reader.offset);
    return !events->problem;
}

bool usp_etl_read_header(usp_span start, usp_etl_header *header) {
    enum { CIRCULAR = 2, TIME_ZONE = 176, SYSTEM_TIME = 2, CYCLES = 3 };
    usp_etl_buffer buffer;
    usp_etl_event event;
    usp_reader events = usp_reader_at(start, USP_ETL_BUFFER_HEADER);
    if (!usp_etl_read_buffer(start, &buffer) || !usp_etl_next_event(&events, &event) ||
        event.provider != USP_ETL_TRACE || event.type)
        return false;
    usp_reader reader = usp_reader_at(event.payload, 32);
    header->start = event.time;
    header->is_circular = usp_read32(&reader) & CIRCULAR;
    header->buffer_count = usp_read32(&reader);
    usp_reader_skip(&reader, 4);
    uint32_t word_size = usp_read32(&reader);
    header->word_size = (uint8_t)word_size;
    header->lost_events = usp_read32(&reader);
    uint64_t megahertz = usp_read32(&reader);
    usp_reader_skip(&reader, 2U * event.word_size + TIME_ZONE + 8);
    uint64_t frequency = usp_read64(&reader);
    usp_reader_skip(&reader, 8);
    uint32_t clock = usp_read32(&reader);
    header->lost_buffers = usp_read32(&reader);
    frequency = clock == CYCLES ? megahertz * 1000000 : clock == SYSTEM_TIME ? 0 : frequency;
    header->ticks_a_second = frequency ? frequency : 10000000;
    return !reader.problem && (word_size == 4 || word_size == 8);
}
