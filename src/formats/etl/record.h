/* What the events of a trace mean, as far as stacks need them. */
#ifndef USP_FORMATS_ETL_RECORD_H
#define USP_FORMATS_ETL_RECORD_H

#include "formats/etl/buffer.h"

typedef enum usp_etl_kind {
    USP_RECORD_NONE,
    /* What exists. */
    USP_RECORD_PROCESS,     /* pid, name */
    USP_RECORD_THREAD,      /* pid, thread_id, maybe name */
    USP_RECORD_THREAD_NAME, /* thread_id, name */
    USP_RECORD_IMAGE,       /* pid, address, size, checksum, timestamp, name */
    USP_RECORD_IMAGE_ID,    /* address, size, timestamp; at the time of its image's record */
    USP_RECORD_DEBUG_ID,    /* address, data as in a CodeView record; the same */
    USP_RECORD_VOLUME,      /* data, a device's path, and name, its drive's */
    USP_RECORD_METHOD,      /* pid, address, size, data as its class, name */
    USP_RECORD_INTERVAL,    /* size, between samples, in units of 100 ns */
    /* What happens. */
    USP_RECORD_SAMPLE,       /* thread_id, address, is_interrupt */
    USP_RECORD_STACK,        /* pid, thread_id, cause, and addresses in data */
    USP_RECORD_STACK_KEY,    /* The same, with a key in `address` */
    USP_RECORD_CACHED_STACK, /* address, the key, which is then free again; data */
    USP_RECORD_ALLOCATE,     /* pid, thread_id, heap, address, size */
    USP_RECORD_RESIZE,       /* The same, for a block that stays in place */
    USP_RECORD_FREE,         /* pid, heap, address */
    USP_RECORD_HEAP_DESTROY, /* pid, heap */
    USP_RECORD_KINDS
} usp_etl_kind;

/* A rundown lists what exists when tracing starts or stops. */
typedef enum usp_etl_phase { USP_BEGINS, USP_EXISTS, USP_ENDS } usp_etl_phase;

typedef struct usp_etl_record {
    usp_etl_kind kind;
    usp_etl_phase phase;
    uint64_t time;
    uint64_t cause; /* The time of the event that a stack belongs to. */
    uint64_t address, size, heap;
    uint32_t pid, thread_id;
    uint32_t checksum, timestamp;
    usp_span name; /* In UTF-16, but for a process's. */
    usp_span data;
    uint8_t word_size;
    bool is_interrupt; /* The CPU was in a DPC or an interrupt service routine. */
} usp_etl_record;

/* False for an event of no interest, or one that is too short. */
bool usp_etl_read_record(const usp_etl_event *event, usp_etl_record *record);

#endif
