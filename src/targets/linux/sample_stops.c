#include "targets/linux/sample_stops.h"

#include "arch/linux_abi.h"
#include "targets/linux/tracer.h"
#include "targets/perf/moment.h"

enum { LEAST_BETWEEN_NS = 9000000, LONGEST_HELD_NS = 1000000000, MOST_HELD = 1 << 16 };

typedef struct {
    usp_sample sample; /* Owns its frames. */
    usp_sampled_place place;
    size_t kernel_frames;
} held_sample;

typedef struct {
    usp_event event;
    usp_registers registers;
    size_t stack_at;
    usp_moment *moment;
} capture;

struct usp_stops {
    usp_linux_sampler *sampler;
    usp_sample_holder holder;
    USP_VECTOR(held_sample) held; /* Oldest first. */
    usp_dict refused;             /* Processes that may not be traced. */
    uint64_t started_ns, last_stop_ns;
    uint32_t pid; /* Of the stop under way. */
    usp_thread_ids threads;
    USP_VECTOR(capture) captures;
    USP_VECTOR(uint8_t) stacks;
    USP_VECTOR(usp_sample_frame) joined;
};

static usp_status hold(void *context, const usp_sample *sample, bool *is_held, usp_error *error) {
    usp_stops *stops = context;
    usp_machine *machine = &stops->sampler->machine;
    usp_process *process = usp_machine_process(machine, sample->pid);
    *is_held = process && sample->frame_count && stops->held.count < MOST_HELD &&
               !usp_dict_get(&stops->refused, sample->pid) && usp_needs_moment(process, sample);
    if (!*is_held)
        return USP_OK;
    held_sample kept = {*sample, machine->place, 0};
    usp_sample_frame *frames = usp_alloc(sample->frame_count, sizeof *frames);
    if (!frames || !usp_vector_reserve(&stops->held, 1)) {
        usp_free(frames);
        return usp_fail_no_memory(error);
    }
    kept.sample.frames = memcpy(frames, sample->frames, sample->frame_count * sizeof *frames);
    while (kept.kernel_frames < sample->frame_count &&
           (frames[kept.kernel_frames].flags & USP_FRAME_KERNEL))
        kept.kernel_frames++;
    stops->held.items[stops->held.count++] = kept;
    return USP_OK;
}

static void forget(held_sample *held) {
    usp_free((void *)held->sample.frames);
    held->sample.frames = NULL;
}

static void drop_forgotten(usp_stops *stops) {
    size_t kept = 0;
    for (size_t i = 0; i < stops->held.count; i++)
        if (stops->held.items[i].sample.frames)
            stops->held.items[kept++] = stops->held.items[i];
    stops->held.count = kept;
}

/* Delivers the samples of a process as they are, and all that were taken before `time`. */
static usp_status let_go(usp_stops *stops, uint32_t pid, uint64_t time, usp_error *error) {
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < stops->held.count; i++) {
        held_sample *held = &stops->held.items[i];
        if (held->sample.pid != pid && held->sample.time_ns >= time)
            continue;
        status = usp_machine_hand_over(&stops->sampler->machine, &held->sample, error);
        forget(held);
    }
    drop_forgotten(stops);
    return status;
}

static usp_status release(void *context, uint32_t pid, usp_error *error) {
    usp_stops *stops = context;
    usp_dict_remove(&stops->refused, pid);
    stops->started_ns = usp_now_ns(); /* Another program may be about to start. */
    return let_go(stops, pid, 0, error);
}

usp_stops *usp_stops_start(usp_linux_sampler *sampler) {
    usp_stops *stops = usp_alloc(1, sizeof *stops);
    if (!stops)
        return NULL;
    stops->sampler = sampler;
    stops->holder = (usp_sample_holder){hold, release, stops};
    stops->started_ns = usp_now_ns();
    sampler->machine.holder = &stops->holder;
    sampler->machine.reads_runtimes = true;
    return stops;
}

bool usp_stops_are_near(const usp_stops *stops) {
    enum { WATCHFUL_NS = 200000000 };
    return stops->held.count ||
           usp_now_ns() - usp_max(stops->started_ns, stops->last_stop_ns) < WATCHFUL_NS;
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

static usp_status capture_stopped(void *context, usp_tracee *threads, size_t count,
                                  usp_error *error) {
    usp_stops *stops = context;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = (uint32_t)threads[i].id;
        capture taken = {{USP_EVENT_SAMPLE, .pid = stops->pid, .tid = id, .time = usp_now_ns()},
                         .moment = NULL};
        if (!threads[i].is_stopped || !usp_tracee_registers(id, &taken.registers))
            continue;
        uint64_t thread_pointer = usp_tracee_local_storage(id);
        if (!usp_vector_reserve(&stops->captures, 1) || !copy_stack(stops, &taken, thread_pointer))
            return usp_fail_no_memory(error);
        bool has_memory = usp_take_moment(&stops->sampler->machine, &taken.event, &taken.registers,
                                          thread_pointer, &taken.moment);
        stops->captures.items[stops->captures.count++] = taken;
        if (!has_memory)
            return usp_fail_no_memory(error);
    }
    return USP_OK;
}

static bool has_blocked(uint32_t thread) {
    char call[16];
    return usp_proc_read(thread, "syscall", call, sizeof call) && strncmp(call, "running", 7) != 0;
}

static bool follows_system_call(usp_space *space, uint64_t pc) {
    const usp_linux_abi *abi = space->arch->linux_abi;
    uint8_t code[sizeof abi->system_call];
    size_t size = abi->system_call_size;
    return usp_space_read(space, pc - size, code, size) == size &&
           memcmp(code, abi->system_call, size) == 0;
}

/* A sample keeps its kernel frames if the program's stack was then just as it is at the stop. */
static usp_status deliver_with_kernel(usp_stops *stops, const held_sample *held, usp_sample stop) {
    usp_error *error = stops->sampler->common->error;
    stops->joined.count = 0;
    if (!usp_vector_reserve(&stops->joined, held->kernel_frames + stop.frame_count))
        return usp_fail_no_memory(error);
    usp_sample_frame *frames = stops->joined.items;
    memcpy(frames, held->sample.frames, held->kernel_frames * sizeof *frames);
    memcpy(frames + held->kernel_frames, stop.frames, stop.frame_count * sizeof *frames);
    usp_sample sample = held->sample;
    sample.stop = stop.stop;
    sample.frames = frames;
    sample.frame_count = held->kernel_frames + stop.frame_count;
    return usp_machine_hand_over(&stops->sampler->machine, &sample, error);
}

/* A thread that has just been woken is met in its system call more often than it spends time there.
 * So a stop in a call stands only for samples in that call, and any other stop for none of those.
 */
static usp_status settle(usp_stops *stops, capture *taken) {
    usp_machine *machine = &stops->sampler->machine;
    usp_error *error = stops->sampler->common->error;
    usp_sample sample;
    taken->event.stack.data = stops->stacks.items + taken->stack_at;
    machine->moment = taken->moment;
    if (!usp_machine_walk(machine, &taken->event, &taken->registers, &sample))
        return usp_fail_no_memory(error);
    usp_space *space = usp_machine_process(machine, stops->pid)->space;
    if (!space || !sample.frame_count)
        return USP_OK;
    usp_sampled_place now = machine->place;
    bool is_in_call = follows_system_call(space, now.pc);
    usp_status status = USP_OK;
    sample.count = sample.weight = 0;
    for (size_t i = 0; status == USP_OK && i < stops->held.count; i++) {
        held_sample *held = &stops->held.items[i];
        bool is_same_call = held->place.pc == now.pc && held->place.sp == now.sp;
        if (!held->sample.frames || held->sample.thread_id != sample.thread_id ||
            (is_in_call ? !is_same_call
                        : held->kernel_frames && follows_system_call(space, held->place.pc)))
            continue;
        if (held->kernel_frames && is_same_call && held->place.stack_hash == now.stack_hash) {
            status = deliver_with_kernel(stops, held, sample);
        } else {
            sample.count += held->sample.count;
            sample.weight += held->sample.weight;
        }
        forget(held);
    }
    return status == USP_OK && sample.count ? usp_machine_hand_over(machine, &sample, error)
                                            : status;
}

static usp_status stop_process(usp_stops *stops) {
    enum { TIMEOUT_MS = 100 };
    usp_error *error = stops->sampler->common->error;
    usp_trace_request request = {stops->pid,
                                 TIMEOUT_MS,
                                 capture_stopped,
                                 stops,
                                 .threads = stops->threads.items,
                                 .thread_count = stops->threads.count,
                                 .spares = has_blocked};
    stops->captures.count = stops->stacks.count = 0;
    usp_status status = usp_with_process_stopped(&request, error);
    if (status == USP_ERROR_PERMISSION && !usp_dict_put(&stops->refused, stops->pid, 1))
        status = usp_fail_no_memory(error);
    status = status == USP_ERROR_NO_MEMORY ? status : USP_OK;
    for (size_t i = 0; i < stops->captures.count; i++) {
        if (status == USP_OK)
            status = settle(stops, &stops->captures.items[i]);
        usp_free_moment(&stops->sampler->machine, stops->captures.items[i].moment);
    }
    drop_forgotten(stops);
    return status;
}

/* Lists the threads that are waited for in the next process after `pid`. */
static bool choose_next(usp_stops *stops) {
    uint32_t last = stops->pid;
    stops->pid = UINT32_MAX;
    stops->threads.count = 0;
    for (size_t i = 0; i < stops->held.count; i++) {
        const usp_sample *sample = &stops->held.items[i].sample;
        if (sample->pid <= last || sample->pid > stops->pid ||
            usp_dict_get(&stops->refused, sample->pid))
            continue;
        stops->threads.count = sample->pid == stops->pid ? stops->threads.count : 0;
        stops->pid = sample->pid;
        size_t at = 0;
        while (at < stops->threads.count && stops->threads.items[at] != sample->thread_id)
            at++;
        if (at == stops->threads.count && !usp_vector_push(&stops->threads, sample->thread_id))
            return false;
    }
    return true;
}

usp_status usp_stops_run(usp_stops *stops, usp_event_queue *queue) {
    usp_error *error = stops->sampler->common->error;
    uint64_t now = usp_now_ns();
    if (!usp_stops_are_near(stops) || now - stops->last_stop_ns < LEAST_BETWEEN_NS ||
        (!stops->held.count && now - stops->last_stop_ns > LONGEST_HELD_NS))
        return USP_OK;
    usp_status status = usp_queue_drain(queue, error);
    if (stops->held.count)
        stops->last_stop_ns = now;
    for (stops->pid = 0; status == USP_OK;) {
        if (!choose_next(stops))
            return usp_fail_no_memory(error);
        if (!stops->threads.count)
            break;
        status = stop_process(stops);
    }
    return status == USP_OK ? let_go(stops, 0, now - LONGEST_HELD_NS, error) : status;
}

usp_status usp_stops_finish(usp_stops *stops, usp_status status) {
    if (!stops)
        return status;
    if (status == USP_OK)
        status = let_go(stops, 0, UINT64_MAX, stops->sampler->common->error);
    stops->sampler->machine.holder = NULL;
    for (size_t i = 0; i < stops->held.count; i++)
        forget(&stops->held.items[i]);
    usp_free(stops->held.items);
    usp_dict_free(&stops->refused);
    usp_free(stops->threads.items);
    usp_free(stops->captures.items);
    usp_free(stops->stacks.items);
    usp_free(stops->joined.items);
    usp_free(stops);
    return status;
}
