/* The container of an ETL file: buffers, each from one CPU, and the events in them. */
#ifndef USP_FORMATS_ETL_BUFFER_H
#define USP_FORMATS_ETL_BUFFER_H

#include "base/bytes.h"

enum { USP_ETL_BUFFER_HEADER = 72, USP_ETL_LARGEST_BUFFER = 16 << 20 };

typedef struct usp_etl_buffer {
    uint32_t stored_size; /* In the file, after the header. */
    uint32_t events_size; /* Once they are inflated. */
    uint16_t processor;
    bool is_compressed;
} usp_etl_buffer;

/* False if the sizes are impossible. */
bool usp_etl_read_buffer(usp_span header, usp_etl_buffer *buffer);

/* The kernel's groups of events, by their own numbers, and then other providers. */
typedef enum usp_etl_provider {
    USP_ETL_TRACE = 0x00,
    USP_ETL_PROCESS = 0x03,
    USP_ETL_THREAD = 0x05,
    USP_ETL_PERFINFO = 0x0f,
    USP_ETL_HEAP = 0x10,
    USP_ETL_IMAGE = 0x14,
    USP_ETL_STACK_WALK = 0x18,
    USP_ETL_IMAGE_ID = 0x100, /* These two are added when a trace is merged. */
    USP_ETL_SYSTEM_CONFIG,
    USP_ETL_CLR,
    USP_ETL_CLR_RUNDOWN,
    USP_ETL_OTHER
} usp_etl_provider;

typedef struct usp_etl_event {
    uint64_t time; /* In ticks of the trace's clock. */
    usp_span payload;
    usp_etl_provider provider;
    uint32_t pid, thread_id; /* 0 if the header has none. */
    uint16_t type;           /* An opcode, or the id that a manifest gives. */
    uint8_t version;
    uint8_t word_size;
} usp_etl_event;

/* Reads the next of a buffer's events. False at their end, with a problem if that is early. */
bool usp_etl_next_event(usp_reader *events, usp_etl_event *event);

/* What the first event says of the trace. */
typedef struct usp_etl_header {
    uint64_t start;
    uint64_t ticks_a_second;
    uint32_t buffer_count; /* 0 if the session was never stopped. */
    uint32_t lost_events, lost_buffers;
    uint8_t word_size; /* Of the kernel. */
    bool is_circular;
} usp_etl_header;

enum { USP_ETL_TELLING_START = 4096 };

/* False unless `start`, that many bytes or the whole file, is that of a trace. */
bool usp_etl_read_header(usp_span start, usp_etl_header *header);

static inline bool usp_is_etl(usp_span start) {
    return usp_etl_read_header(start, &(usp_etl_header){0});
}

#endif
