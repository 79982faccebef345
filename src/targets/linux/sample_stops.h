/* Perf events copy no heap, so they lack Python's frames, and Go's beyond a call into C. Samples
 * like that are held back (perf/held.h), and their thread is stopped: a hundred times a second, and
 * more often while it is new. */
#ifndef USP_TARGETS_LINUX_SAMPLE_STOPS_H
#define USP_TARGETS_LINUX_SAMPLE_STOPS_H

#include "targets/linux/rings.h"
#include "targets/linux/sampler.h"

typedef struct usp_stops usp_stops;

/* From now on the sampler's machine holds such samples back. NULL if there is no memory. */
usp_stops *usp_stops_start(usp_linux_sampler *sampler);

/* How soon events should be read again. */
usp_ring_pace usp_stops_pace(const usp_stops *stops);

/* After each round of events: makes the stops that are due, having drained the queue first. */
usp_status usp_stops_run(usp_stops *stops, usp_event_queue *queue);

/* Delivers what is still held if `status` is USP_OK, and frees `stops`, which may be NULL. */
usp_status usp_stops_finish(usp_stops *stops, usp_status status);

#endif
