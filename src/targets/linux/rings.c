#include "targets/linux/rings.h"

#include "targets/linux/short_turns.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

enum { MOST_WAITING_BYTES = 256 << 20, HURRY_NS = 200000000 };

/* The events of one round over all rings. */
typedef struct batch {
    struct batch *earlier;
    USP_VECTOR(usp_queued) events;
} batch;

/* Nothing is locked: a walker that lost the CPU while it held a lock would stall the reader too. */
struct usp_ring_reader {
    usp_rings *rings;
    usp_perf_layout layout;
    size_t watched;          /* The first of the rings' files, whose threads still run. */
    uint64_t hurry_until_ns; /* New code may be in a file that is about to be deleted. */
    bool is_idle;
    pthread_t thread;
    bool has_thread;
    sem_t rounds;
    batch *_Atomic latest;
    atomic_size_t waiting_bytes;
    _Atomic usp_ring_pace pace;
    atomic_bool is_stopping, ran_short;
    uint8_t joined[UINT16_MAX]; /* A record that wraps around its ring. */
};

static void keep(usp_ring_reader *reader, const usp_event *event, batch *into) {
    usp_queued copy;
    if (!usp_vector_reserve(&into->events, 1) || !usp_copy_event(event, &copy)) {
        atomic_store(&reader->ran_short, true);
        return;
    }
    into->events.items[into->events.count++] = copy;
    atomic_fetch_add(&reader->waiting_bytes, copy.size);
    if (event->kind == USP_EVENT_SAMPLE)
        usp_touch_pages_after(&reader->rings->toucher, event);
    if (event->kind == USP_EVENT_MAP)
        reader->hurry_until_ns = usp_now_ns() + HURRY_NS;
}

static void read_ring(usp_ring_reader *reader, struct perf_event_mmap_page *control, batch *into) {
    size_t size = reader->rings->size;
    const uint8_t *data = (const uint8_t *)control + reader->rings->page_size;
    uint64_t head = atomic_load((_Atomic uint64_t *)&control->data_head), tail = control->data_tail;
    while (tail < head) {
        size_t at = (size_t)(tail % size), room = size - at;
        usp_span record = {data + at, usp_load16(data + at + 6)};
        if (record.size < USP_PERF_HEADER)
            break;
        if (record.size > room) {
            memcpy(reader->joined + room, data, record.size - room);
            record.data = memcpy(reader->joined, data + at, room);
        }
        usp_event event;
        if (usp_perf_decode(&reader->layout, record, &event) && event.kind != USP_EVENT_NONE)
            keep(reader, &event, into);
        tail += record.size;
    }
    atomic_store((_Atomic uint64_t *)&control->data_tail, head);
}

static void read_round(usp_ring_reader *reader) {
    batch *round = usp_alloc(1, sizeof *round);
    if (!round) {
        atomic_store(&reader->ran_short, true);
        return;
    }
    for (size_t i = 0; i < reader->rings->count; i++)
        if (reader->rings->all[i].control)
            read_ring(reader, reader->rings->all[i].control, round);
    reader->is_idle = atomic_load(&reader->pace) == USP_RINGS_AT_EASE && !round->events.count;
    round->earlier = atomic_load(&reader->latest);
    while (!atomic_compare_exchange_weak(&reader->latest, &round->earlier, round))
        continue;
}

static bool has_events(const usp_rings *rings) {
    for (size_t i = 0; i < rings->count; i++) {
        struct perf_event_mmap_page *control = rings->all[i].control;
        if (control && atomic_load((_Atomic uint64_t *)&control->data_head) != control->data_tail)
            return true;
    }
    return false;
}

/* The kernel wakes us only for a ring that is filling up, since each waking costs the target. */
static void watch_rings(const usp_rings *rings) {
    enum { BETWEEN_LOOKS_NS = 150000, MOST_LOOKS = 40 };
    int looks = 0;
    do
        nanosleep(&(struct timespec){.tv_nsec = BETWEEN_LOOKS_NS}, NULL);
    while (++looks < MOST_LOOKS && !has_events(rings));
}

/* An event whose threads have all exited would always be ready. */
static void await_events(usp_ring_reader *reader) {
    enum { HURRIED_MS = 4, USUAL_MS = 10, IDLE_MS = 50, MANY_FILES = 256 };
    if (atomic_load(&reader->pace) == USP_RINGS_EAGER) {
        watch_rings(reader->rings);
        return;
    }
    struct pollfd *files = reader->rings->files.items;
    int timeout = reader->watched > MANY_FILES                                ? IDLE_MS
                  : !reader->watched || usp_now_ns() < reader->hurry_until_ns ? HURRIED_MS
                  : reader->is_idle                                           ? IDLE_MS
                                                                              : USUAL_MS;
    if (poll(files, reader->watched, timeout) <= 0)
        return;
    for (size_t i = reader->watched; i-- > 0;) {
        if (files[i].revents & (POLLHUP | POLLERR)) {
            struct pollfd ended = files[i];
            files[i] = files[--reader->watched];
            files[reader->watched] = ended;
        }
    }
}

/* Past the bound on memory the rings fill up, and the kernel counts what is lost. */
static void *read_until_stopped(void *context) {
    usp_ring_reader *reader = context;
    usp_turns turns = {0};
    while (!atomic_load(&reader->is_stopping)) {
        usp_want_short_turns(&turns, atomic_load(&reader->pace) == USP_RINGS_EAGER);
        await_events(reader);
        if (atomic_load(&reader->waiting_bytes) < MOST_WAITING_BYTES)
            read_round(reader);
        sem_post(&reader->rounds);
    }
    return NULL;
}

usp_ring_reader *usp_ring_reader_start(usp_rings *rings, usp_perf_layout layout) {
    usp_ring_reader *reader = usp_alloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->rings = rings;
    reader->layout = layout;
    reader->watched = rings->files.count;
    reader->hurry_until_ns = usp_now_ns() + HURRY_NS;
    sem_init(&reader->rounds, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    reader->has_thread = pthread_create(&reader->thread, NULL, read_until_stopped, reader) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return reader;
}

static void stop(usp_ring_reader *reader) {
    atomic_store(&reader->is_stopping, true);
    if (reader->has_thread)
        pthread_join(reader->thread, NULL);
    reader->has_thread = false;
}

/* Frees what `queue` does not take, which is everything after a failure. */
static usp_status hand_over(usp_ring_reader *reader, usp_event_queue *queue, usp_status status,
                            usp_error *error) {
    batch *oldest = NULL;
    for (batch *round = atomic_exchange(&reader->latest, NULL), *next; round; round = next) {
        next = round->earlier;
        round->earlier = oldest; /* The list is reversed in place. */
        oldest = round;
    }
    for (batch *round = oldest, *next; round; round = next) {
        for (size_t i = 0; i < round->events.count; i++) {
            atomic_fetch_sub(&reader->waiting_bytes, round->events.items[i].size);
            if (status == USP_OK)
                status = usp_queue_adopt(queue, round->events.items[i], error);
            else
                usp_free(round->events.items[i].event);
        }
        next = round->earlier;
        usp_free(round->events.items);
        usp_free(round);
    }
    return status;
}

usp_status usp_ring_reader_take(usp_ring_reader *reader, bool is_last, usp_event_queue *queue,
                                usp_error *error) {
    if (is_last)
        stop(reader);
    else if (!reader->has_thread)
        await_events(reader);
    if (!reader->has_thread)
        read_round(reader);
    while (reader->has_thread && !atomic_load(&reader->latest) && !atomic_load(&reader->ran_short))
        sem_wait(&reader->rounds);
    return hand_over(reader, queue,
                     atomic_load(&reader->ran_short) ? usp_fail_no_memory(error) : USP_OK, error);
}

void usp_ring_reader_set_pace(usp_ring_reader *reader, usp_ring_pace pace) {
    atomic_store(&reader->pace, pace);
}

void usp_ring_reader_free(usp_ring_reader *reader) {
    if (!reader)
        return;
    stop(reader);
    hand_over(reader, NULL, USP_ERROR_NO_MEMORY, NULL);
    sem_destroy(&reader->rounds);
    usp_free(reader);
}
