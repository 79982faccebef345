#include "targets/etl/buffers.h"

#include "base/sorted.h"
#include "formats/etl/xpress.h"

#include <stdlib.h>

enum { MOST_RATIO = 256, FREE_ALLOWANCE = 64 << 20, MOST_OPEN_BYTES = 1 << 30 };

typedef struct {
    uint64_t time;
    uint64_t offset;
} event_place;

typedef struct {
    usp_etl_buffer header;
    uint64_t offset;
    USP_VECTOR(uint8_t) events;
    USP_VECTOR(event_place) left; /* Going backward: those still to visit, in order of time. */
} open_buffer;

typedef enum { LOADED, CUT, AT_END, NO_MEMORY } outcome;

static outcome load(usp_input *input, open_buffer *buffer) {
    static const uint8_t unused[USP_ETL_BUFFER_HEADER] = {0};
    usp_etl_buffer *header = &buffer->header;
    buffer->offset = input->offset;
    buffer->events.count = 0;
    usp_span start = usp_input_take(input, USP_ETL_BUFFER_HEADER);
    /* A file of a fixed size ends with zeros. */
    if (!usp_etl_read_buffer(start, header))
        return start.size && memcmp(start.data, unused, start.size) != 0 ? CUT : AT_END;
    usp_span stored = usp_input_take(input, header->stored_size);
    if (!usp_vector_reserve(&buffer->events, header->events_size))
        return NO_MEMORY;
    if (header->is_compressed)
        buffer->events.count =
            usp_xpress_inflate(stored, buffer->events.items, header->events_size);
    else if ((buffer->events.count = usp_clamp(stored.size, header->events_size)))
        memcpy(buffer->events.items, stored.data, buffer->events.count);
    return stored.size < header->stored_size ? CUT : LOADED;
}

static usp_reader events_of(const open_buffer *buffer, uint64_t offset) {
    return usp_reader_at((usp_span){buffer->events.items, buffer->events.count}, offset);
}

/* Each of the two passes is half of the work. */
static void tell_progress(const usp_etl_buffers *buffers, uint64_t number, uint64_t twice) {
    enum { EVERY = 32 };
    if (number % EVERY == 0)
        buffers->options->on_progress(buffers->options->context, twice / 2, buffers->input->size);
}

static usp_status visit_all(usp_etl_buffers *buffers, const open_buffer *buffer,
                            usp_record_fn visit, void *context, usp_error *error) {
    usp_reader events = events_of(buffer, 0);
    usp_buffer_place place = {0, buffer->offset};
    bool is_needed_again = false;
    usp_etl_record record;
    for (usp_etl_event event; usp_etl_next_event(&events, &event);) {
        if (!usp_etl_read_record(&event, &record))
            continue;
        usp_status status = visit(context, &record, buffer->header.processor, error);
        if (status != USP_OK)
            return status;
        if (record.kind >= USP_RECORD_SAMPLE) {
            place.latest = usp_max(place.latest, record.time);
            is_needed_again = true;
        }
    }
    buffers->damaged +=
        !buffers->is_cut && (events.problem || buffer->events.count < buffer->header.events_size);
    return !is_needed_again || usp_vector_push(&buffers->places, place) ? USP_OK
                                                                        : usp_fail_no_memory(error);
}

usp_status usp_etl_read_forward(usp_etl_buffers *buffers, usp_record_fn visit, void *context,
                                usp_error *error) {
    open_buffer buffer = {0};
    uint64_t inflated = 0;
    usp_status status = USP_OK;
    outcome last;
    while (status == USP_OK && !buffers->is_cut &&
           (last = load(buffers->input, &buffer)) != AT_END) {
        buffers->is_cut = last == CUT;
        buffers->count++;
        inflated += buffer.events.count;
        if (last == NO_MEMORY)
            status = usp_fail_no_memory(error);
        else if (inflated > FREE_ALLOWANCE + MOST_RATIO * buffers->input->offset)
            status = usp_fail(error, USP_ERROR_LIMIT,
                              "its buffers inflate to more than %d times their size", MOST_RATIO);
        else
            status = visit_all(buffers, &buffer, visit, context, error);
        tell_progress(buffers, buffers->count, buffers->input->offset);
    }
    usp_free(buffer.events.items);
    return status;
}

/* The open buffers, as a heap with the latest event on top. */
typedef struct {
    USP_VECTOR(open_buffer) heap;
    uint64_t bytes;
} merger;

static const event_place *next_of(const open_buffer *buffer) {
    return &buffer->left.items[buffer->left.count - 1];
}

/* Events of one tick keep the order of the file. */
static bool is_later(const open_buffer *a, const open_buffer *b) {
    uint64_t ours = next_of(a)->time, theirs = next_of(b)->time;
    return ours != theirs ? ours > theirs : a->offset > b->offset;
}

static void swap(open_buffer *a, open_buffer *b) {
    open_buffer first = *a;
    *a = *b;
    *b = first;
}

static void sift_down(open_buffer *heap, size_t count) {
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_later(&heap[child + 1], &heap[child]);
        if (!is_later(&heap[child], &heap[at]))
            break;
        swap(&heap[child], &heap[at]);
    }
}

static int compare_places(const void *left, const void *right) {
    const event_place *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool list_events(open_buffer *buffer) {
    usp_reader events = events_of(buffer, 0);
    usp_etl_event event;
    usp_etl_record record;
    bool is_in_order = true;
    for (size_t offset = 0; usp_etl_next_event(&events, &event); offset = events.offset) {
        if (!usp_etl_read_record(&event, &record) || record.kind < USP_RECORD_SAMPLE)
            continue;
        is_in_order &= !buffer->left.count || next_of(buffer)->time <= event.time;
        if (!usp_vector_push(&buffer->left, (event_place){event.time, offset}))
            return false;
    }
    if (!is_in_order)
        qsort(buffer->left.items, buffer->left.count, sizeof(event_place), compare_places);
    return true;
}

static void close_buffer(open_buffer *buffer) {
    usp_free(buffer->events.items);
    usp_free(buffer->left.items);
}

static usp_status open_at(merger *all, usp_input *input, uint64_t offset, usp_error *error) {
    if (all->bytes > MOST_OPEN_BYTES)
        return usp_fail(error, USP_ERROR_LIMIT, "over 1 GiB of its buffers overlap in time");
    open_buffer buffer = {0};
    bool has_memory = !usp_input_seek(input, offset) ||
                      (load(input, &buffer) != NO_MEMORY && list_events(&buffer));
    if (!has_memory || !buffer.left.count || !(has_memory = usp_vector_push(&all->heap, buffer))) {
        close_buffer(&buffer);
        return has_memory ? USP_OK : usp_fail_no_memory(error);
    }
    all->bytes += buffer.events.capacity;
    open_buffer *heap = all->heap.items;
    for (size_t at = all->heap.count - 1; at && is_later(&heap[at], &heap[(at - 1) / 2]);
         at = (at - 1) / 2)
        swap(&heap[at], &heap[(at - 1) / 2]);
    return USP_OK;
}

static usp_status visit_latest(merger *all, usp_record_fn visit, void *context, usp_error *error) {
    open_buffer *top = all->heap.items;
    usp_reader events = events_of(top, next_of(top)->offset);
    usp_etl_event event;
    usp_etl_record record;
    usp_status status = usp_etl_next_event(&events, &event) && usp_etl_read_record(&event, &record)
                            ? visit(context, &record, top->header.processor, error)
                            : USP_OK;
    if (!--top->left.count) {
        all->bytes -= top->events.capacity;
        close_buffer(top);
        *top = all->heap.items[--all->heap.count];
    }
    sift_down(top, all->heap.count);
    return status;
}

usp_status usp_etl_read_backward(usp_etl_buffers *buffers, usp_record_fn visit, void *context,
                                 usp_error *error) {
    const usp_buffer_place *places = buffers->places.items;
    size_t total = buffers->places.count, left = total;
    uint64_t size = buffers->input->size;
    usp_sort_by_key(buffers->places.items, total, sizeof *places);
    merger all = {0};
    usp_status status = USP_OK;
    while (status == USP_OK && (left || all.heap.count)) {
        if (left && (!all.heap.count || places[left - 1].latest >= next_of(all.heap.items)->time)) {
            status = open_at(&all, buffers->input, places[--left].offset, error);
            tell_progress(buffers, left, 2 * size - size / total * left);
        } else {
            status = visit_latest(&all, visit, context, error);
        }
    }
    for (size_t i = 0; i < all.heap.count; i++)
        close_buffer(&all.heap.items[i]);
    usp_free(all.heap.items);
    return status;
}
