/* Sampling by ptrace. A thread is traced only while its registers and stack are copied, so signals
 * and job control work as ever, and a sampler that is killed leaves nothing stopped. */
#include "base/sorted.h"
#include "targets/linux/sampler.h"
#include "targets/linux/tracer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    usp_event event;
    usp_registers registers;
    size_t stack_at; /* In `stacks`. */
} capture;

typedef struct {
    usp_linux_sampler *sampler;
    uint32_t pid;
    usp_thread_ids threads, to_stop;
    USP_VECTOR(capture) captures;
    USP_VECTOR(uint8_t) stacks;
    bool has_stopped_any;
} round_state;

/* Copies up to the end of the mapping, or to the first hole if that comes sooner. */
static bool copy_stack(round_state *state, capture *taken) {
    enum { CHUNK = 64 << 10 };
    const usp_linux_sampler *sampler = state->sampler;
    uint64_t sp = taken->registers.value[usp_arch_for(taken->registers.cpu)->sp];
    const uint64_t *ends = sampler->mapping_ends.items;
    size_t below = usp_count_up_to(ends, sampler->mapping_ends.count, sizeof *ends, sp);
    size_t most = usp_clamp(below < sampler->mapping_ends.count ? ends[below] - sp : UINT64_MAX,
                            sampler->common->stack_bytes);
    taken->stack_at = state->stacks.count;
    for (size_t *size = &taken->event.stack.size; *size < most;) {
        size_t wanted = usp_clamp(most - *size, CHUNK);
        if (!usp_vector_reserve(&state->stacks, wanted))
            return false;
        size_t got = usp_read_process(taken->event.tid, sp + *size,
                                      state->stacks.items + state->stacks.count, wanted);
        state->stacks.count += got;
        *size += got;
        if (got < wanted)
            break;
    }
    return true;
}

static capture start_capture(const round_state *state, uint32_t thread) {
    return (capture){.event = {USP_EVENT_SAMPLE, .pid = state->pid, .tid = thread,
                               .time = usp_now_ns(), .amount = state->sampler->common->period_ns}};
}

static usp_status capture_stopped(void *context, const usp_tracee *threads, size_t count,
                                  usp_error *error) {
    round_state *state = context;
    for (size_t i = 0; i < count; i++) {
        capture taken = start_capture(state, (uint32_t)threads[i].id);
        if (!threads[i].is_stopped || !usp_tracee_registers(taken.event.tid, &taken.registers))
            state->sampler->common->status.lost++;
        else if (!copy_stack(state, &taken) || !usp_vector_push(&state->captures, taken))
            return usp_fail_no_memory(error);
    }
    return USP_OK;
}

static bool walk(round_state *state, capture *taken, usp_sample *sample) {
    taken->event.stack.data = state->stacks.items + taken->stack_at;
    return usp_machine_walk(&state->sampler->machine, &taken->event, &taken->registers, sample);
}

/* Stopping a blocked thread makes some system calls fail with EINTR. But /proc tells its pc and sp,
 * which is enough if it stays blocked and no rule needs another register. */
static usp_status sample_blocked(round_state *state, uint32_t thread, bool *is_done) {
    usp_machine *machine = &state->sampler->machine;
    usp_error *error = state->sampler->common->error;
    char before[256], after[256];
    usp_proc_read(thread, "syscall", before, sizeof before);
    char *pc = strrchr(before, ' '), *sp = pc ? memrchr(before, ' ', (size_t)(pc - before)) : NULL;
    if (!sp)
        return USP_OK;
    uint64_t sp_value = strtoull(sp, NULL, 16);
    bool is_32_bit = machine->cpu == USP_CPU_X86_64 && sp_value <= UINT32_MAX;
    const usp_arch *arch = usp_arch_for(is_32_bit ? USP_CPU_X86 : machine->cpu);
    capture taken = start_capture(state, thread);
    usp_registers_init(&taken.registers, arch->cpu);
    usp_registers_set(&taken.registers, arch->pc, strtoull(pc, NULL, 16));
    usp_registers_set(&taken.registers, arch->sp, sp_value);
    usp_sample sample;
    state->stacks.count = 0;
    if (!copy_stack(state, &taken))
        return usp_fail_no_memory(error);
    usp_proc_read(thread, "syscall", after, sizeof after);
    if (!sp_value || strcmp(before, after) != 0)
        return USP_OK;
    if (!walk(state, &taken, &sample))
        return usp_fail_no_memory(error);
    *is_done = sample.stop == USP_STOP_COMPLETE || sample.stop == USP_STOP_STACK_COPY_ENDED;
    return *is_done ? usp_machine_deliver(machine, &sample, error) : USP_OK;
}

/* Samples the threads that need no stop, and lists the others. */
static usp_status choose_threads(round_state *state) {
    usp_linux_sampler *sampler = state->sampler;
    bool is_wall = sampler->common->options.flags & USP_SAMPLER_WALL, has_mappings = false;
    usp_status status = USP_OK;
    state->to_stop.count = 0;
    for (size_t i = 0; status == USP_OK && i < state->threads.count; i++) {
        uint32_t thread = state->threads.items[i];
        char activity = usp_proc_state(thread).activity;
        if (activity != 'R' && (!is_wall || activity == 'Z' || activity == 'X'))
            continue;
        bool is_done = false;
        status = usp_report_thread(sampler, state->pid, thread);
        if (status == USP_OK && !has_mappings) {
            status = usp_report_mappings(sampler, state->pid, thread);
            has_mappings = true;
        }
        if (status == USP_OK && activity != 'R')
            status = sample_blocked(state, thread, &is_done);
        if (status == USP_OK && !is_done && !usp_vector_push(&state->to_stop, thread))
            status = usp_fail_no_memory(sampler->common->error);
    }
    return status;
}

/* The mappings were read before the stop, so a walk may have met code that has come since. */
static usp_status deliver(round_state *state, capture *taken) {
    usp_linux_sampler *sampler = state->sampler;
    usp_sample sample;
    bool has_memory = walk(state, taken, &sample);
    if (has_memory && sample.stop != USP_STOP_COMPLETE)
        has_memory = usp_report_mappings(sampler, state->pid, taken->event.tid) == USP_OK &&
                     walk(state, taken, &sample);
    return has_memory ? usp_machine_deliver(&sampler->machine, &sample, sampler->common->error)
                      : usp_fail_no_memory(sampler->common->error);
}

static usp_status stop_and_sample(round_state *state) {
    enum { TIMEOUT_MS = 100 };
    usp_linux_sampler *sampler = state->sampler;
    usp_error *error = sampler->common->error;
    usp_trace_request request = {state->pid,
                                 TIMEOUT_MS,
                                 capture_stopped,
                                 state,
                                 .threads = state->to_stop.items,
                                 .thread_count = state->to_stop.count};
    state->captures.count = state->stacks.count = 0;
    usp_status status = usp_with_process_stopped(&request, error);
    /* A child may be set-uid or under a debugger, and any process may just have exited. */
    bool is_refused = status == USP_ERROR_PERMISSION &&
                      (state->has_stopped_any || state->pid != sampler->common->status.pid);
    sampler->common->status.lost += is_refused ? state->to_stop.count : 0;
    if (is_refused || status == USP_ERROR_NOT_FOUND)
        return USP_OK;
    state->has_stopped_any = true;
    for (size_t i = 0; status == USP_OK && i < state->captures.count; i++)
        status = deliver(state, &state->captures.items[i]);
    return status;
}

/* Frees what the machine holds for each process that is no longer of the family. */
static usp_status forget_exited(usp_linux_sampler *sampler, const usp_thread_ids *earlier) {
    const usp_thread_ids *family = &sampler->family;
    usp_status status = USP_OK;
    for (size_t i = 0, kept = 0; status == USP_OK && i < earlier->count; i++) {
        if (kept < family->count && family->items[kept] == earlier->items[i])
            kept++;
        else
            status =
                usp_machine_forget(&sampler->machine, earlier->items[i], sampler->common->error);
    }
    return status;
}

static usp_status sample_family(round_state *state) {
    usp_linux_sampler *sampler = state->sampler;
    usp_thread_ids *earlier = &state->threads;
    earlier->count = 0;
    for (size_t i = 0; i < sampler->family.count; i++)
        if (!usp_vector_push(earlier, sampler->family.items[i]))
            return usp_fail_no_memory(sampler->common->error);
    if (!usp_find_family(sampler))
        return usp_fail_no_memory(sampler->common->error);
    usp_status status = forget_exited(sampler, earlier);
    sampler->machine.round++;
    for (size_t i = 0; status == USP_OK && i < sampler->family.count; i++) {
        state->pid = sampler->family.items[i];
        int unlisted = usp_proc_threads(state->pid, &state->threads);
        if (unlisted == ENOMEM)
            return usp_fail_no_memory(sampler->common->error);
        if (unlisted)
            continue;
        status = choose_threads(state);
        if (status == USP_OK && state->to_stop.count)
            status = stop_and_sample(state);
    }
    return status;
}

usp_status usp_sample_by_ptrace(usp_linux_sampler *sampler) {
    round_state state = {.sampler = sampler};
    usp_status status = USP_OK;
    for (uint64_t last_round = 0; status == USP_OK && !usp_sampling_is_over(sampler);) {
        uint64_t delay = usp_sampler_delay(sampler->common, last_round);
        if (delay) {
            nanosleep(&(struct timespec){.tv_nsec = (long)delay}, NULL);
            continue;
        }
        uint64_t before = sampler->machine.samples;
        status = sample_family(&state);
        last_round = sampler->machine.samples - before;
    }
    usp_free(state.threads.items);
    usp_free(state.to_stop.items);
    usp_free(state.captures.items);
    usp_free(state.stacks.items);
    char subject[32];
    (void)snprintf(subject, sizeof subject, "process %" PRIu32, state.pid);
    return status == USP_ERROR_PERMISSION ? usp_blame(sampler->common->error, status, subject)
                                          : status;
}
