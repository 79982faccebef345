/* Sampling on perf events. Inherited events follow new threads and children by themselves, but
 * must be opened for each CPU; all those of one CPU share a ring. */
#include "targets/linux/sample_stops.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    int file; /* That of the event that owns the ring. */
    struct perf_event_mmap_page *control;
} ring;

struct usp_perf_events {
    usp_linux_sampler *sampler;
    struct perf_event_attr attr;
    usp_event_queue queue;
    USP_VECTOR(struct pollfd) files;
    ring *rings;
    size_t cpu_count, page_size, ring_size;
    uint8_t joined[UINT16_MAX]; /* A record that wraps around its ring. */
};

static void describe(usp_perf_events *events) {
    const usp_sampler *common = events->sampler->common;
    bool is_command = common->options.command;
    events->attr = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof events->attr,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = common->period_ns,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .disabled = is_command,
        .enable_on_exec = is_command,
        .inherit = 1,
        .mmap = 1,
        .mmap2 = 1,
        .build_id = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .sample_id_all = 1,
        .watermark = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .sample_regs_user = usp_perf_register_mask(events->sampler->machine.cpu),
        .sample_stack_user = (uint32_t)common->stack_bytes};
}

/* -1 with errno on failure. Without the right to see the kernel, time in it goes unsampled. */
static int open_event(usp_perf_events *events, uint32_t thread, size_t cpu) {
    for (;;) {
        long file = syscall(SYS_perf_event_open, &events->attr, (pid_t)thread, (int)cpu, -1,
                            PERF_FLAG_FD_CLOEXEC);
        if (file < 0 && errno == EINVAL && events->attr.build_id) { /* Before Linux 5.12. */
            events->attr.build_id = 0;
            continue;
        }
        if (file >= 0 || errno != EACCES || events->attr.exclude_kernel)
            return (int)file;
        events->attr.exclude_kernel = events->attr.exclude_hv = 1;
        events->attr.exclude_callchain_kernel = 1;
        events->sampler->common->status.gaps |= USP_GAP_KERNEL;
    }
}

/* Returns 0 or an errno value; ENOBUFS if the ring is too large to lock. */
static int follow_on(usp_perf_events *events, uint32_t thread, size_t cpu) {
    if (!usp_vector_reserve(&events->files, 1))
        return ENOMEM;
    int file = open_event(events, thread, cpu);
    if (file < 0)
        return errno == ESRCH || errno == ENODEV ? 0 : errno; /* It exited; the CPU is offline. */
    events->files.items[events->files.count++] = (struct pollfd){file, POLLIN, 0};
    ring *own = &events->rings[cpu];
    if (own->control)
        return ioctl(file, PERF_EVENT_IOC_SET_OUTPUT, own->file) == 0 ? 0 : errno;
    void *pages = mmap(NULL, events->page_size + events->ring_size, PROT_READ | PROT_WRITE,
                       MAP_SHARED, file, 0);
    if (pages == MAP_FAILED)
        return ENOBUFS;
    *own = (ring){file, pages};
    return 0;
}

static int follow_family(usp_perf_events *events) {
    const usp_thread_ids *family = &events->sampler->family;
    usp_thread_ids threads = {0};
    int problem = 0;
    events->attr.wakeup_watermark = (uint32_t)(events->ring_size / 8);
    for (size_t i = 0; !problem && i < family->count; i++) {
        int unlisted = usp_proc_threads(family->items[i], &threads);
        problem = unlisted == ENOMEM ? ENOMEM : 0; /* Or else it has exited. */
        for (size_t at = 0; !unlisted && !problem && at < threads.count * events->cpu_count; at++)
            problem =
                follow_on(events, threads.items[at / events->cpu_count], at % events->cpu_count);
    }
    usp_free(threads.items);
    return problem || events->files.count ? problem : ENODEV;
}

static void close_files(usp_perf_events *events) {
    for (size_t cpu = 0; events->rings && cpu < events->cpu_count; cpu++) {
        if (events->rings[cpu].control)
            munmap(events->rings[cpu].control, events->page_size + events->ring_size);
        events->rings[cpu].control = NULL;
    }
    while (events->files.count)
        close(events->files.items[--events->files.count].fd);
}

/* The kernel tells only of what happens from now on. */
static usp_status report_family(usp_linux_sampler *sampler) {
    usp_thread_ids threads = {0};
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < sampler->family.count; i++) {
        uint32_t pid = sampler->family.items[i];
        int unlisted = usp_proc_threads(pid, &threads);
        if (unlisted == ENOMEM)
            status = usp_fail_no_memory(sampler->common->error);
        if (unlisted || !threads.count)
            continue;
        status = usp_report_mappings(sampler, pid, threads.items[threads.count - 1]);
        for (size_t at = 0; status == USP_OK && at < threads.count; at++)
            status = usp_report_thread(sampler, pid, threads.items[at]);
    }
    usp_free(threads.items);
    return status;
}

static usp_status explain(int problem, usp_error *error) {
    if (problem == EACCES || problem == EPERM)
        return usp_fail(error, USP_ERROR_PERMISSION,
                        "perf events are not permitted. Run as root or with CAP_PERFMON, or as "
                        "the process's owner with the sysctl kernel.perf_event_paranoid at most 2");
    if (problem == ENOBUFS)
        return usp_fail(error, USP_ERROR_LIMIT,
                        "perf events need more locked memory; raise `ulimit -l`");
    return usp_fail_errno(error, problem, "opening perf events");
}

usp_status usp_perf_events_open(usp_linux_sampler *sampler, usp_perf_events **result) {
    enum { ALL_RINGS = 256 << 20, LARGEST_RING = 32 << 20, SMALLEST_RING = 256 << 10 };
    usp_perf_events *events = *result = usp_alloc(1, sizeof *events);
    long cpus = sysconf(_SC_NPROCESSORS_CONF);
    if (!events || cpus < 1 || !(events->rings = usp_alloc((size_t)cpus, sizeof(ring))))
        return usp_fail_no_memory(sampler->common->error);
    events->sampler = sampler;
    events->queue.machine = &sampler->machine;
    events->cpu_count = (size_t)cpus;
    events->page_size = (size_t)sysconf(_SC_PAGESIZE);
    events->ring_size =
        usp_clamp(USP_BIT(usp_highest_bit(ALL_RINGS / events->cpu_count)), LARGEST_RING);
    describe(events);
    int problem;
    while ((problem = follow_family(events)) == ENOBUFS && events->ring_size > SMALLEST_RING) {
        close_files(events);
        events->ring_size /= 2;
    }
    if (problem)
        return explain(problem, sampler->common->error);
    return sampler->common->options.command ? USP_OK : report_family(sampler);
}

static usp_status read_ring(usp_perf_events *events, const usp_perf_layout *layout,
                            struct perf_event_mmap_page *control) {
    const uint8_t *data = (const uint8_t *)control + events->page_size;
    uint64_t head = atomic_load((_Atomic uint64_t *)&control->data_head), tail = control->data_tail;
    usp_status status = USP_OK;
    while (status == USP_OK && tail < head) {
        size_t at = (size_t)(tail % events->ring_size), room = events->ring_size - at;
        usp_span record = {data + at, usp_load16(data + at + 6)};
        if (record.size < USP_PERF_HEADER)
            break;
        if (record.size > room) {
            memcpy(events->joined + room, data, record.size - room);
            record.data = memcpy(events->joined, data + at, room);
        }
        usp_event event;
        if (usp_perf_decode(layout, record, &event))
            status = usp_queue_push(&events->queue, &event, events->sampler->common->error);
        tail += record.size;
    }
    atomic_store((_Atomic uint64_t *)&control->data_tail, head);
    return status;
}

/* An event whose threads have all exited would always be ready. */
static void await_events(usp_perf_events *events, size_t *watched, bool is_hurried) {
    enum { TIMEOUT_MS = 50, HURRIED_MS = 10 };
    struct pollfd *files = events->files.items;
    if (poll(files, *watched, !*watched ? 1 : is_hurried ? HURRIED_MS : TIMEOUT_MS) <= 0)
        return;
    for (size_t i = *watched; i-- > 0;) {
        if (files[i].revents & (POLLHUP | POLLERR)) {
            struct pollfd ended = files[i];
            files[i] = files[--*watched];
            files[*watched] = ended;
        }
    }
}

/* An event counts all the time of its threads, even where it may take no samples. */
static uint64_t counted_time(const usp_perf_events *events) {
    uint64_t total = 0, count;
    for (size_t i = 0; i < events->files.count; i++)
        if (read(events->files.items[i].fd, &count, sizeof count) == sizeof count)
            total += count;
    return total;
}

usp_status usp_perf_events_run(usp_perf_events *events) {
    usp_linux_sampler *sampler = events->sampler;
    usp_perf_layout layout =
        usp_perf_layout_of((usp_span){(const uint8_t *)&events->attr, sizeof events->attr});
    usp_stops *stops = usp_stops_start(sampler);
    usp_status status = stops ? USP_OK : usp_fail_no_memory(sampler->common->error);
    size_t watched = events->files.count;
    for (bool is_over = false; status == USP_OK && !is_over;) {
        await_events(events, &watched, usp_stops_are_near(stops));
        is_over = usp_sampling_is_over(sampler);
        for (size_t cpu = 0; status == USP_OK && cpu < events->cpu_count; cpu++)
            if (events->rings[cpu].control)
                status = read_ring(events, &layout, events->rings[cpu].control);
        sampler->machine.round++;
        if (status == USP_OK)
            status = (is_over ? usp_queue_drain : usp_queue_end_round)(&events->queue,
                                                                       sampler->common->error);
        sampler->common->status.lost = sampler->machine.lost;
        if (status == USP_OK && !is_over)
            status = usp_stops_run(stops, &events->queue);
    }
    status = usp_stops_finish(stops, status);
    sampler->common->status.samples = sampler->machine.samples;
    usp_sampler_note_time(sampler->common, counted_time(events));
    return status;
}

void usp_perf_events_close(usp_perf_events *events) {
    if (!events)
        return;
    close_files(events);
    usp_queue_free(&events->queue);
    usp_free(events->files.items);
    usp_free(events->rings);
    usp_free(events);
}
