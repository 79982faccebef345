#include "targets/perf/queue.h"

#include <stdlib.h>

enum { MOST_BYTES = 256 << 20 };

static int compare_times(const void *left, const void *right) {
    const usp_queued *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->arrival < b->arrival ? -1 : 1;
}

/* Delivers the events up to `time`, and more while over `bytes` are held. */
static usp_status deliver(usp_event_queue *queue, uint64_t time, size_t bytes, usp_error *error) {
    usp_queued *events = queue->events.items;
    if (!queue->events.count)
        return USP_OK;
    qsort(events, queue->events.count, sizeof *events, compare_times);
    usp_status status = USP_OK;
    size_t done = 0;
    for (; status == USP_OK && done < queue->events.count &&
           (events[done].time <= time || queue->bytes > bytes);
         done++) {
        status = usp_machine_apply(queue->machine, events[done].event, error);
        queue->bytes -= events[done].size;
        usp_free(events[done].event);
    }
    queue->events.count -= done;
    memmove(events, events + done, queue->events.count * sizeof *events);
    return status;
}

static uint8_t *move_to(uint8_t *at, usp_span *span) {
    if (span->size)
        span->data = memcpy(at, span->data, span->size);
    return at + span->size;
}

bool usp_copy_event(const usp_event *event, usp_queued *result) {
    size_t size = sizeof *event + event->chain.size + event->registers.size + event->stack.size +
                  event->text.size + event->build_id.size;
    usp_event *copy = usp_realloc(NULL, size, 1);
    if (!copy)
        return false;
    *copy = *event;
    usp_span *spans[] = {&copy->chain, &copy->registers, &copy->stack, &copy->text,
                         &copy->build_id};
    uint8_t *at = (uint8_t *)(copy + 1);
    for (size_t i = 0; i < USP_COUNT(spans); i++)
        at = move_to(at, spans[i]);
    *result = (usp_queued){event->time, 0, copy, size};
    return true;
}

usp_status usp_queue_adopt(usp_event_queue *queue, usp_queued copy, usp_error *error) {
    copy.arrival = queue->arrivals++;
    if (!usp_vector_push(&queue->events, copy)) {
        usp_free(copy.event);
        return usp_fail_no_memory(error);
    }
    queue->bytes += copy.size;
    queue->latest = usp_max(queue->latest, copy.time);
    return queue->bytes > MOST_BYTES ? deliver(queue, 0, MOST_BYTES / 2, error) : USP_OK;
}

usp_status usp_queue_push(usp_event_queue *queue, const usp_event *event, usp_error *error) {
    usp_queued copy;
    if (event->kind == USP_EVENT_NONE)
        return USP_OK;
    return usp_copy_event(event, &copy) ? usp_queue_adopt(queue, copy, error)
                                        : usp_fail_no_memory(error);
}

usp_status usp_queue_end_round(usp_event_queue *queue, usp_error *error) {
    uint64_t settled = queue->settled;
    queue->settled = queue->latest;
    return deliver(queue, settled, SIZE_MAX, error);
}

usp_status usp_queue_drain(usp_event_queue *queue, usp_error *error) {
    return deliver(queue, UINT64_MAX, 0, error);
}

void usp_queue_free(usp_event_queue *queue) {
    for (size_t i = 0; i < queue->events.count; i++)
        usp_free(queue->events.items[i].event);
    usp_free(queue->events.items);
}
