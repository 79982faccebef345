#include "targets/linux/sample_stops.h"

#include "base/hash.h"
#include "targets/linux/blocked.h"
#include "targets/linux/short_turns.h"
#include "targets/linux/tracer.h"
#include "targets/perf/held.h"

enum { LONGEST_BETWEEN_NS = 9000000, LONGEST_HELD_NS = 1000000000, MOST_HELD = 1 << 16 };

/* A thread that has not run for long may not run much longer. So its stops come after this part of
 * the time that it has run, which at first means after each sample. */
enum { PART_OF_RUN = 8 };

typedef struct {
    usp_event event;
    usp_registers registers;
    size_t stack_at;
    usp_moment *moment;
} capture;

struct usp_stops {
    usp_linux_sampler *sampler;
    usp_sample_holder holder;
    usp_held held;
    usp_turns turns;
    usp_dict refused; /* Processes that may not be traced. */
    uint64_t watchful_until_ns, eager_until_ns;
    uint64_t last_stop_ns;
    uint64_t fresh_runs;    /* Of threads that were new, or had rested. */
    uint64_t early_from_ns; /* No stop ahead of the usual pace comes before this. */
    uint64_t missed;        /* As last seen in `held`. */
    uint32_t pid;           /* Of the stop under way. */
    usp_trace_request request;
    uint64_t ran_on_ns; /* The part of its pause in which a thread was let run. */
    usp_thread_ids threads;
    USP_VECTOR(capture) captures;
    USP_VECTOR(uint8_t) stacks;
};

static void stay_watchful(usp_stops *stops) {
    enum { WATCHFUL_NS = 200000000 };
    stops->watchful_until_ns = usp_now_ns() + WATCHFUL_NS;
}

static void stay_eager(usp_stops *stops, uint64_t ns) {
    stops->eager_until_ns = usp_max(stops->eager_until_ns, usp_now_ns() + ns);
}

static bool is_young(const usp_held_thread *thread) {
    return thread->run_ns / PART_OF_RUN < LONGEST_BETWEEN_NS;
}

static usp_status hold(void *context, const usp_sample *sample, bool *is_held, usp_error *error) {
    enum { FEW_RUNS = 2 };
    usp_stops *stops = context;
    usp_process *process = usp_machine_process(&stops->sampler->machine, sample->pid);
    *is_held = process && sample->frame_count && stops->held.count < MOST_HELD &&
               !usp_dict_get(&stops->refused, sample->pid) && usp_needs_moment(process, sample);
    if (!*is_held)
        return USP_OK;
    const usp_held_thread *thread = usp_hold_sample(&stops->held, sample);
    if (!thread)
        return usp_fail_no_memory(error);
    /* Eagerness costs the program a little, so it lasts only where threads keep starting. */
    stops->fresh_runs += thread->run_ns == sample->weight;
    if (is_young(thread))
        stay_eager(stops, stops->fresh_runs > FEW_RUNS ? USP_NS_PER_SECOND : LONGEST_BETWEEN_NS);
    return USP_OK;
}

static bool replaces(void *context, const usp_sample *sample) {
    usp_stops *stops = context;
    const usp_process *process = usp_machine_process(&stops->sampler->machine, sample->pid);
    return process && !usp_dict_get(&stops->refused, sample->pid) &&
           usp_is_interpreting(process, sample);
}

static usp_status release(void *context, uint32_t pid, uint32_t thread, usp_error *error) {
    usp_stops *stops = context;
    if (!thread) {
        usp_dict_remove(&stops->refused, pid);
        stay_watchful(stops); /* Another program may be about to start. */
    }
    return usp_release_samples(&stops->held, pid, thread, error);
}

usp_stops *usp_stops_start(usp_linux_sampler *sampler) {
    usp_stops *stops = usp_alloc(1, sizeof *stops);
    if (!stops)
        return NULL;
    stops->sampler = sampler;
    stops->holder = (usp_sample_holder){hold, replaces, release, stops};
    stops->held.machine = &sampler->machine;
    stay_watchful(stops);
    sampler->machine.holder = &stops->holder;
    sampler->machine.reads_runtimes = true;
    return stops;
}

usp_ring_pace usp_stops_pace(const usp_stops *stops) {
    uint64_t now = usp_now_ns();
    return now < stops->eager_until_ns                           ? USP_RINGS_EAGER
           : stops->held.count || now < stops->watchful_until_ns ? USP_RINGS_AWAKE
                                                                 : USP_RINGS_AT_EASE;
}

/* A stack ends at a hole, or where its thread's local storage begins. A goroutine's lies in the
 * heap, and what the walk needs of it beyond this goes into the moment. */
static bool copy_stack(usp_stops *stops, capture *taken, uint64_t thread_pointer) {
    enum { CHUNK = 16 << 10, LARGEST_STACK = 8 << 20 };
    const usp_sampler *common = stops->sampler->common;
    usp_process *process = usp_machine_process(&stops->sampler->machine, stops->pid);
    uint64_t sp = taken->registers.value[usp_arch_for(taken->registers.cpu)->sp];
    size_t most = common->options.stack_bytes ? common->stack_bytes : LARGEST_STACK;
    most = process && usp_runtimes_switcher(process->runtimes)
               ? CHUNK
               : usp_clamp(thread_pointer - sp, most);
    taken->stack_at = stops->stacks.count;
    for (size_t *size = &taken->event.stack.size, got = CHUNK; *size < most && got == CHUNK;) {
        if (!usp_vector_reserve(&stops->stacks, CHUNK))
            return false;
        got = usp_read_process(taken->event.tid, sp + *size,
                               stops->stacks.items + stops->stacks.count,
                               usp_clamp(most - *size, CHUNK));
        stops->stacks.count += got;
        *size += got;
    }
    taken->event.stack.data = stops->stacks.items + taken->stack_at;
    return true;
}

static bool capture_thread(usp_stops *stops, const usp_tracee *thread) {
    uint32_t id = (uint32_t)thread->id;
    capture taken = {{USP_EVENT_SAMPLE, .pid = stops->pid, .tid = id, .time = usp_now_ns()},
                     .moment = NULL};
    if (!thread->is_stopped || !usp_tracee_registers(id, &taken.registers))
        return true;
    uint64_t thread_pointer = usp_tracee_local_storage(id);
    if (!usp_vector_reserve(&stops->captures, 1) || !copy_stack(stops, &taken, thread_pointer))
        return false;
    bool has_memory = usp_take_moment(&stops->sampler->machine, &taken.event, &taken.registers,
                                      thread_pointer, &taken.moment);
    stops->captures.items[stops->captures.count++] = taken;
    return has_memory;
}

/* A thread that shares our CPU tends to give it up at its next system call, and such a stop stands
 * for few samples. A timer meets it anywhere, so a lone thread that may soon end is stopped again.
 */
static usp_status capture_stopped(void *context, usp_tracee *threads, size_t count,
                                  usp_error *error) {
    enum { SHORTEST_RUN_NS = 20000, MORE_RUN_NS = 150000 };
    usp_stops *stops = context;
    usp_tracee *last = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!capture_thread(stops, &threads[i]))
            return usp_fail_no_memory(error);
        last = threads[i].is_stopped ? &threads[i] : last;
    }
    if (!last || stops->captures.count != 1 || usp_stops_pace(stops) != USP_RINGS_EAGER ||
        usp_tracee_activity((uint32_t)last->id) != USP_IN_SYSTEM_CALL)
        return USP_OK;
    uint64_t start = usp_now_ns();
    usp_tracee_run_on(&stops->request, last,
                      SHORTEST_RUN_NS + (long)(usp_hash(start) % MORE_RUN_NS));
    stops->ran_on_ns = usp_now_ns() - start;
    return capture_thread(stops, last) ? USP_OK : usp_fail_no_memory(error);
}

static usp_status stop_process(usp_stops *stops) {
    enum { TIMEOUT_MS = 100, RUNS_PER_PAUSE = 3 };
    usp_error *error = stops->sampler->common->error;
    stops->ran_on_ns = 0;
    stops->request = (usp_trace_request){stops->pid,
                                         TIMEOUT_MS,
                                         capture_stopped,
                                         stops,
                                         .threads = stops->threads.items,
                                         .thread_count = stops->threads.count,
                                         .spares = usp_has_blocked};
    stops->captures.count = stops->stacks.count = 0;
    usp_status status = usp_with_process_stopped(&stops->request, error);
    if (status == USP_ERROR_PERMISSION && !usp_dict_put(&stops->refused, stops->pid, 1))
        status = usp_fail_no_memory(error);
    status = status == USP_ERROR_NO_MEMORY ? status : USP_OK;
    if (stops->captures.count)
        stops->early_from_ns =
            usp_now_ns() + RUNS_PER_PAUSE * (stops->request.pause_ns - stops->ran_on_ns);
    for (size_t i = 0; i < stops->captures.count; i++) {
        capture *taken = &stops->captures.items[i];
        taken->event.stack.data = stops->stacks.items + taken->stack_at;
        if (status == USP_OK)
            status = usp_settle_samples(&stops->held, &taken->event, &taken->registers,
                                        taken->moment, error);
        else
            usp_free_moment(taken->moment);
    }
    return status;
}

static bool is_due_early(const usp_held_thread *thread, uint64_t now) {
    return is_young(thread) && thread->sampled_ns > thread->tried_ns &&
           now - thread->tried_ns >= thread->run_ns / PART_OF_RUN;
}

/* Lists the threads that are due in one process, and notes that they have been tried. */
static bool choose_next(usp_stops *stops, uint64_t now, bool takes_all) {
    stops->threads.count = 0;
    for (size_t i = 0; i < stops->held.threads.count; i++) {
        usp_held_thread *thread = &stops->held.threads.items[i];
        if (!thread->samples.count || thread->tried_ns == now ||
            !(takes_all || is_due_early(thread, now)) ||
            (stops->threads.count && thread->pid != stops->pid) ||
            usp_dict_get(&stops->refused, thread->pid))
            continue;
        stops->pid = thread->pid;
        thread->tried_ns = now;
        if (!usp_vector_push(&stops->threads, thread->id))
            return false;
    }
    return true;
}

usp_status usp_stops_run(usp_stops *stops, usp_event_queue *queue) {
    enum { SECONDS_AFTER_A_MISS = 10 };
    usp_error *error = stops->sampler->common->error;
    usp_ring_pace pace = usp_stops_pace(stops);
    usp_want_short_turns(&stops->turns, pace == USP_RINGS_EAGER);
    uint64_t now = usp_now_ns();
    bool takes_all = now - stops->last_stop_ns >= LONGEST_BETWEEN_NS;
    if (pace == USP_RINGS_AT_EASE ||
        !(takes_all || (pace == USP_RINGS_EAGER && now >= stops->early_from_ns)))
        return USP_OK;
    usp_status status = usp_queue_drain(queue, error);
    if (takes_all && stops->held.count) {
        stops->last_stop_ns = now;
        stay_watchful(stops);
    }
    while (status == USP_OK) {
        if (!choose_next(stops, now, takes_all))
            return usp_fail_no_memory(error);
        if (!stops->threads.count)
            break;
        status = stop_process(stops);
    }
    if (status == USP_OK)
        status = usp_expire_samples(&stops->held, now - LONGEST_HELD_NS, error);
    if (stops->held.missed != stops->missed)
        stay_eager(stops, SECONDS_AFTER_A_MISS * (uint64_t)USP_NS_PER_SECOND);
    stops->missed = stops->held.missed;
    return status;
}

usp_status usp_stops_finish(usp_stops *stops, usp_status status) {
    if (!stops)
        return status;
    if (status == USP_OK)
        status = usp_expire_samples(&stops->held, UINT64_MAX, stops->sampler->common->error);
    stops->sampler->machine.holder = NULL;
    usp_want_short_turns(&stops->turns, false);
    usp_held_free(&stops->held);
    usp_dict_free(&stops->refused);
    usp_free(stops->threads.items);
    usp_free(stops->captures.items);
    usp_free(stops->stacks.items);
    usp_free(stops);
    return status;
}
