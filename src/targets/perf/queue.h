/* Each CPU has a buffer of its own, so events arrive out of order. This puts them back in it. */
#ifndef USP_TARGETS_PERF_QUEUE_H
#define USP_TARGETS_PERF_QUEUE_H

#include "targets/perf/machine.h"

typedef struct usp_queued {
    uint64_t time;
    uint64_t arrival;
    usp_event *event; /* One allocation, with all that it points to. */
    size_t size;
} usp_queued;

/* Zero is empty; set `machine`, which gets the events. */
typedef struct usp_event_queue {
    usp_machine *machine;
    USP_VECTOR(usp_queued) events;
    size_t bytes;
    uint64_t arrivals;
    uint64_t latest;  /* The highest time so far. */
    uint64_t settled; /* The same at the end of the last round. */
} usp_event_queue;

/* Copies the event. A queue that has grown too large delivers its older half. */
usp_status usp_queue_push(usp_event_queue *queue, const usp_event *event, usp_error *error);

/* The two halves of that. The first is thread-safe, and false if there is no memory. The second
 * takes the copy over even on failure. */
bool usp_copy_event(const usp_event *event, usp_queued *copy);
usp_status usp_queue_adopt(usp_event_queue *queue, usp_queued copy, usp_error *error);

/* Every buffer has been read once more, so nothing from before the last round is still to come. */
usp_status usp_queue_end_round(usp_event_queue *queue, usp_error *error);

usp_status usp_queue_drain(usp_event_queue *queue, usp_error *error);
void usp_queue_free(usp_event_queue *queue);

#endif
