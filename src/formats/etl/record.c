#include "formats/etl/record.h"

#include "base/utf16.h"

enum { START = 1, END = 2, RUNDOWN_START = 3, RUNDOWN_END = 4, IMAGE_LOAD = 10 };

static usp_span read_rest(usp_reader *reader) {
    return usp_read_span(reader, usp_reader_left(reader));
}

static usp_etl_phase phase_of(uint16_t type) {
    return type == START || type == IMAGE_LOAD ? USP_BEGINS : type == END ? USP_ENDS : USP_EXISTS;
}

static usp_etl_kind read_image(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    if (event->type != IMAGE_LOAD && (event->type < END || event->type > RUNDOWN_END))
        return USP_RECORD_NONE;
    out->phase = phase_of(event->type);
    out->address = usp_read_word(in, event->word_size);
    out->size = usp_read_word(in, event->word_size);
    out->pid = usp_read32(in);
    if (event->version >= 2) {
        out->checksum = usp_read32(in);
        out->timestamp = usp_read32(in);
        usp_reader_skip(in, 4U + event->word_size + 16);
    }
    out->name = usp_read_utf16(in);
    return USP_RECORD_IMAGE;
}

/* A TOKEN_USER and the SID that it points to, or a zero in their place. */
static void skip_user(usp_reader *in, unsigned word_size) {
    if (!usp_read32(in))
        return;
    usp_reader_skip(in, 2 * word_size - 4 + 1);
    usp_reader_skip(in, 6 + 4U * usp_read8(in));
}

static usp_etl_kind read_process(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    if (event->type == IMAGE_LOAD)
        return read_image(event, in, out);
    if (event->type < START || event->type > RUNDOWN_END)
        return USP_RECORD_NONE;
    out->phase = phase_of(event->type);
    usp_reader_skip(in, event->word_size);
    out->pid = usp_read32(in);
    usp_reader_skip(in, 12U + (event->version >= 3 ? event->word_size : 0U) +
                            (event->version >= 4 ? 4U : 0U));
    skip_user(in, event->word_size);
    const char *name = usp_read_string(in);
    out->name = (usp_span){(const uint8_t *)name, strlen(name)};
    return USP_RECORD_PROCESS;
}

static usp_etl_kind read_thread(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { SET_NAME = 72 };
    if (event->type != SET_NAME && (event->type < START || event->type > RUNDOWN_END))
        return USP_RECORD_NONE;
    out->phase = phase_of(event->type);
    out->pid = usp_read32(in);
    out->thread_id = usp_read32(in);
    if (event->type != SET_NAME)
        usp_reader_skip(in, usp_min(7U * event->word_size + 8, usp_reader_left(in)));
    out->name = usp_read_utf16(in);
    return event->type == SET_NAME ? USP_RECORD_THREAD_NAME : USP_RECORD_THREAD;
}

static usp_etl_kind read_perfinfo(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { SAMPLE = 46, SET_INTERVAL = 72, COLLECTION_START = 73, TIMER = 0, IN_DPC_OR_ISR = 3 };
    if (event->type == SET_INTERVAL || event->type == COLLECTION_START) {
        uint32_t source = usp_read32(in);
        out->size = usp_read32(in);
        return source == TIMER ? USP_RECORD_INTERVAL : USP_RECORD_NONE;
    }
    if (event->type != SAMPLE)
        return USP_RECORD_NONE;
    out->address = usp_read_word(in, event->word_size);
    out->thread_id = usp_read32(in);
    usp_reader_skip(in, 2);
    out->is_interrupt = usp_reader_left(in) && (usp_read8(in) & IN_DPC_OR_ISR);
    return USP_RECORD_SAMPLE;
}

static usp_etl_kind read_stack(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { WALK = 32, KEY_DELETE = 35, KEY_RUNDOWN = 36, KERNEL_KEY = 37, USER_KEY = 38 };
    if (event->type == KEY_DELETE || event->type == KEY_RUNDOWN) {
        out->address = usp_read_word(in, event->word_size);
        out->data = read_rest(in);
        return USP_RECORD_CACHED_STACK;
    }
    out->cause = usp_read64(in);
    out->pid = usp_read32(in);
    out->thread_id = usp_read32(in);
    if (event->type == KERNEL_KEY || event->type == USER_KEY) {
        out->address = usp_read_word(in, event->word_size);
        return USP_RECORD_STACK_KEY;
    }
    out->data = read_rest(in);
    return event->type == WALK ? USP_RECORD_STACK : USP_RECORD_NONE;
}

static usp_etl_kind read_heap(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { ALLOCATE = 33, REALLOCATE = 34, DESTROY = 35, FREE = 36 };
    out->heap = usp_read_word(in, event->word_size);
    switch (event->type) {
    case ALLOCATE:
        out->size = usp_read_word(in, event->word_size);
        out->address = usp_read_word(in, event->word_size);
        return USP_RECORD_ALLOCATE;
    case REALLOCATE: {
        out->address = usp_read_word(in, event->word_size);
        uint64_t before = usp_read_word(in, event->word_size);
        out->size = usp_read_word(in, event->word_size);
        /* A block that moves has had events for its allocation and for the old one's freeing. */
        return before == out->address ? USP_RECORD_RESIZE : USP_RECORD_NONE;
    }
    case FREE:
        out->address = usp_read_word(in, event->word_size);
        return USP_RECORD_FREE;
    default:
        return event->type == DESTROY ? USP_RECORD_HEAP_DESTROY : USP_RECORD_NONE;
    }
}

static usp_etl_kind read_image_id(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { CODE_ID = 0, RSDS = 36 };
    out->address = usp_read_word(in, event->word_size);
    if (event->type == RSDS) {
        out->data = read_rest(in); /* It has the process's id in place of the signature. */
        return USP_RECORD_DEBUG_ID;
    }
    out->size = (uint32_t)usp_read_word(in, event->word_size);
    usp_reader_skip(in, 4);
    out->timestamp = usp_read32(in);
    return event->type == CODE_ID ? USP_RECORD_IMAGE_ID : USP_RECORD_NONE;
}

static usp_etl_kind read_volume(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { VOLUME_MAPPING = 35 };
    out->data = usp_read_utf16(in);
    out->name = usp_read_utf16(in);
    return event->type == VOLUME_MAPPING ? USP_RECORD_VOLUME : USP_RECORD_NONE;
}

static usp_etl_kind read_method(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    enum { LOAD = 143, UNLOAD = 144 };
    if (event->type != LOAD && event->type != UNLOAD)
        return USP_RECORD_NONE;
    out->phase = event->provider == USP_ETL_CLR_RUNDOWN ? USP_EXISTS
                 : event->type == LOAD                  ? USP_BEGINS
                                                        : USP_ENDS;
    usp_reader_skip(in, 16);
    out->address = usp_read64(in);
    out->size = usp_read32(in);
    usp_reader_skip(in, 8);
    out->data = usp_read_utf16(in);
    out->name = usp_read_utf16(in);
    return USP_RECORD_METHOD;
}

static usp_etl_kind read_payload(const usp_etl_event *event, usp_reader *in, usp_etl_record *out) {
    switch (event->provider) {
    case USP_ETL_PROCESS:
        return read_process(event, in, out);
    case USP_ETL_THREAD:
        return read_thread(event, in, out);
    case USP_ETL_PERFINFO:
        return read_perfinfo(event, in, out);
    case USP_ETL_HEAP:
        return read_heap(event, in, out);
    case USP_ETL_IMAGE:
        return read_image(event, in, out);
    case USP_ETL_STACK_WALK:
        return read_stack(event, in, out);
    case USP_ETL_IMAGE_ID:
        return read_image_id(event, in, out);
    case USP_ETL_SYSTEM_CONFIG:
        return read_volume(event, in, out);
    case USP_ETL_CLR:
    case USP_ETL_CLR_RUNDOWN:
        return read_method(event, in, out);
    default:
        return USP_RECORD_NONE;
    }
}

bool usp_etl_read_record(const usp_etl_event *event, usp_etl_record *record) {
    usp_reader reader = {.span = event->payload};
    *record = (usp_etl_record){.time = event->time,
                               .pid = event->pid,
                               .thread_id = event->thread_id,
                               .word_size = event->word_size};
    record->kind = read_payload(event, &reader, record);
    return record->kind != USP_RECORD_NONE && !reader.problem;
}
