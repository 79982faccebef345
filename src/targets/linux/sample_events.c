/* Sampling on perf events. Inherited events follow new threads and children by themselves, but
 * must be opened for each CPU; all those of one CPU share a ring. */
#include "targets/linux/rings.h"
#include "targets/linux/sample_stops.h"
#include "targets/perf/backlog.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct usp_perf_events {
    usp_linux_sampler *sampler;
    struct perf_event_attr attr;
    usp_event_queue queue;
    usp_rings rings;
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
    if (!usp_vector_reserve(&events->rings.files, 1))
        return ENOMEM;
    int file = open_event(events, thread, cpu);
    if (file < 0)
        return errno == ESRCH || errno == ENODEV ? 0 : errno; /* It exited; the CPU is offline. */
    events->rings.files.items[events->rings.files.count++] = (struct pollfd){file, POLLIN, 0};
    usp_ring *own = &events->rings.all[cpu];
    if (own->control)
        return ioctl(file, PERF_EVENT_IOC_SET_OUTPUT, own->file) == 0 ? 0 : errno;
    void *pages = mmap(NULL, events->rings.page_size + events->rings.size, PROT_READ | PROT_WRITE,
                       MAP_SHARED, file, 0);
    if (pages == MAP_FAILED)
        return ENOBUFS;
    *own = (usp_ring){file, pages};
    return 0;
}

static int follow_family(usp_perf_events *events) {
    const usp_thread_ids *family = &events->sampler->family;
    usp_thread_ids threads = {0};
    int problem = 0;
    events->attr.wakeup_watermark = (uint32_t)(events->rings.size / 8);
    for (size_t i = 0; !problem && i < family->count; i++) {
        int unlisted = usp_proc_threads(family->items[i], &threads);
        problem = unlisted == ENOMEM ? ENOMEM : 0; /* Or else it has exited. */
        for (size_t at = 0; !unlisted && !problem && at < threads.count * events->rings.count; at++)
            problem = follow_on(events, threads.items[at / events->rings.count],
                                at % events->rings.count);
    }
    usp_free(threads.items);
    return problem || events->rings.files.count ? problem : ENODEV;
}

static void close_files(usp_perf_events *events) {
    for (size_t cpu = 0; events->rings.all && cpu < events->rings.count; cpu++) {
        if (events->rings.all[cpu].control)
            munmap(events->rings.all[cpu].control, events->rings.page_size + events->rings.size);
        events->rings.all[cpu].control = NULL;
    }
    while (events->rings.files.count)
        close(events->rings.files.items[--events->rings.files.count].fd);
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
    if (!events || cpus < 1 || !(events->rings.all = usp_alloc((size_t)cpus, sizeof(usp_ring))))
        return usp_fail_no_memory(sampler->common->error);
    events->sampler = sampler;
    events->queue.machine = &sampler->machine;
    events->rings.count = (size_t)cpus;
    events->rings.page_size = (size_t)sysconf(_SC_PAGESIZE);
    events->rings.size =
        usp_clamp(USP_BIT(usp_highest_bit(ALL_RINGS / events->rings.count)), LARGEST_RING);
    describe(events);
    int problem;
    while ((problem = follow_family(events)) == ENOBUFS && events->rings.size > SMALLEST_RING) {
        close_files(events);
        events->rings.size /= 2;
    }
    if (problem)
        return explain(problem, sampler->common->error);
    return sampler->common->options.command ? USP_OK : report_family(sampler);
}

/* An event counts all the time of its threads, even where it may take no samples. */
static uint64_t counted_time(const usp_perf_events *events) {
    uint64_t total = 0, count;
    for (size_t i = 0; i < events->rings.files.count; i++)
        if (read(events->rings.files.items[i].fd, &count, sizeof count) == sizeof count)
            total += count;
    return total;
}

typedef struct {
    usp_task_fn run;
    void *task;
} lent_task;

static void *run_task(void *context) {
    lent_task lent = *(lent_task *)context;
    usp_free(context);
    lent.run(lent.task);
    return NULL;
}

/* While this thread read the kernel's names, no stop could be made for a sample that needs one. */
static usp_status start_task(void *context, usp_task_fn run, void *task) {
    (void)context;
    lent_task *lent = usp_alloc(1, sizeof *lent);
    if (!lent)
        return USP_ERROR_NO_MEMORY;
    *lent = (lent_task){run, task};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int problem = pthread_create(&thread, NULL, run_task, lent);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (problem)
        usp_free(lent);
    else
        pthread_detach(thread);
    return problem ? USP_ERROR_LIMIT : USP_OK;
}

usp_status usp_perf_events_run(usp_perf_events *events) {
    usp_linux_sampler *sampler = events->sampler;
    usp_perf_layout layout =
        usp_perf_layout_of((usp_span){(const uint8_t *)&events->attr, sizeof events->attr});
    usp_error *error = sampler->common->error;
    /* A caller that bounds the copy wants no more of the stack to be read. */
    bool goes_deep = !sampler->common->options.stack_bytes;
    if (goes_deep &&
        !(sampler->machine.deep_stacks = usp_deep_stacks_create(&usp_perf_watchpoints)))
        return usp_fail_no_memory(error);
    events->rings.toucher.cpu = sampler->machine.cpu;
    events->rings.toucher.copy_size = goes_deep ? sampler->common->stack_bytes : 0;
    usp_sampler_options sink = sampler->machine.sink;
    usp_read_options delivery = {
        .on_sample = sink.on_sample, .context = sink.context, .start_task = start_task};
    usp_backlog backlog;
    usp_backlog_init(&backlog, &sampler->machine, &delivery);
    usp_stops *stops = usp_stops_start(sampler);
    usp_ring_reader *reader = stops ? usp_ring_reader_start(&events->rings, layout) : NULL;
    usp_status status = reader ? USP_OK : usp_fail_no_memory(error);
    for (bool is_over = false; status == USP_OK && !is_over;) {
        usp_ring_reader_set_pace(reader, usp_stops_pace(stops));
        is_over = usp_sampling_is_over(sampler);
        status = usp_ring_reader_take(reader, is_over, &events->queue, error);
        if (goes_deep)
            usp_deep_stacks_expire(sampler->machine.deep_stacks);
        sampler->machine.round++;
        if (status == USP_OK)
            status = (is_over ? usp_queue_drain : usp_queue_end_round)(&events->queue, error);
        sampler->common->status.lost = sampler->machine.lost;
        if (status == USP_OK && !is_over)
            status = usp_stops_run(stops, &events->queue);
        if (status == USP_OK)
            status = usp_backlog_poll(&backlog, error);
    }
    status = usp_backlog_finish(&backlog, usp_stops_finish(stops, status), error);
    sampler->machine.sink = sink;
    sampler->machine.on_kernel_needed = NULL;
    usp_ring_reader_free(reader);
    usp_deep_stacks_destroy(sampler->machine.deep_stacks);
    sampler->machine.deep_stacks = NULL;
    sampler->common->status.samples = sampler->machine.samples;
    usp_sampler_note_time(sampler->common, counted_time(events));
    return status;
}

void usp_perf_events_close(usp_perf_events *events) {
    if (!events)
        return;
    close_files(events);
    usp_queue_free(&events->queue);
    usp_free(events->rings.files.items);
    usp_free(events->rings.all);
    usp_free(events);
}
