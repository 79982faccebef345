/* Emptying the ring buffers of perf events.
 *
 * A sample takes 64 KiB of its ring however short its stack is, so a ring lasts a fraction of a
 * second. Walking can stall for longer: on a large file, or among busy threads that leave us a
 * small share of the CPU. So a thread that does nothing else copies the events out. */
#ifndef USP_TARGETS_LINUX_RINGS_H
#define USP_TARGETS_LINUX_RINGS_H

#include "targets/linux/untouched_pages.h"
#include "targets/perf/queue.h"

#include <linux/perf_event.h>
#include <poll.h>

typedef struct usp_ring {
    int file;                             /* That of the event that owns the ring. */
    struct perf_event_mmap_page *control; /* NULL if its CPU has none. */
} usp_ring;

typedef struct usp_rings {
    usp_ring *all;
    size_t count, page_size, size;
    USP_VECTOR(struct pollfd) files; /* Of all events. Reading reorders them. */
    usp_page_toucher toucher;
} usp_rings;

typedef struct usp_ring_reader usp_ring_reader;

/* NULL if there is no memory. */
usp_ring_reader *usp_ring_reader_start(usp_rings *rings, usp_perf_layout layout);

/* Waits until every ring has been read once more, and moves the events into the queue. After
 * `is_last`, the rings are the caller's again. */
usp_status usp_ring_reader_take(usp_ring_reader *reader, bool is_last, usp_event_queue *queue,
                                usp_error *error);

typedef enum usp_ring_pace {
    USP_RINGS_AT_EASE,
    USP_RINGS_AWAKE, /* A round comes soon, even if the target has been idle. */
    USP_RINGS_EAGER  /* And it comes as soon as there is an event. */
} usp_ring_pace;

void usp_ring_reader_set_pace(usp_ring_reader *reader, usp_ring_pace pace);

void usp_ring_reader_free(usp_ring_reader *reader);

#endif
