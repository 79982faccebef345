/* Sampling by ptrace. A thread is traced only while its registers and stack are copied, so signals
 * and job control work as ever, and a sampler that is killed leaves nothing stopped. A blocked
 * thread is never stopped. */
#include "base/sorted.h"
#include "targets/linux/blocked.h"
#include "targets/linux/sampler.h"
#include "targets/linux/tracer.h"
#include "targets/perf/moment.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>

typedef struct {
    usp_event event;
    usp_registers registers;
    size_t stack_at; /* In `stacks`. */
    uint64_t count;
    usp_moment *moment;
} capture;

typedef struct {
    usp_cpu_account account;
    usp_cpu_time used;   /* At the last look. */
    uint64_t active_ns;  /* When that last grew. */
    uint64_t waiting_sp; /* Where it was blocked when last seen so, or 0. */
    uint64_t waiting_pc;
    unsigned looks_while_waking;
} followed_thread;

typedef struct {
    usp_linux_sampler *sampler;
    uint32_t pid;
    usp_thread_ids threads, to_stop, spared;
    usp_interner followed, followed_before; /* By id: in this round, and in the last. */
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
    taken->event.stack.data = state->stacks.items + taken->stack_at;
    if (usp_take_moment(&state->sampler->machine, &taken->event, &taken->registers,
                        usp_tracee_local_storage(taken->event.tid), &taken->moment))
        return true;
    usp_free_moment(taken->moment);
    return false;
}

static capture start_capture(const round_state *state, uint32_t thread) {
    return (capture){.event = {USP_EVENT_SAMPLE, .pid = state->pid, .tid = thread,
                               .time = usp_now_ns(), .amount = state->sampler->common->period_ns},
                     .count = 1};
}

static bool is_wall(const round_state *state) {
    return state->sampler->common->options.flags & USP_SAMPLER_WALL;
}

/* Keeps the thread's account for another round. NULL if there is no memory. */
static followed_thread *follow(round_state *state, uint32_t id) {
    followed_thread *thread = usp_intern_value(&state->followed, &id, sizeof id);
    uint32_t known = usp_intern_find(&state->followed_before, &id, sizeof id);
    if (thread && known)
        *thread = *(const followed_thread *)usp_interned_value(&state->followed_before, known);
    return thread;
}

static followed_thread *followed_as(const round_state *state, uint32_t id) {
    return usp_interned_value(&state->followed, usp_intern_find(&state->followed, &id, sizeof id));
}

static void note_wait(const round_state *state, uint32_t id) {
    followed_thread *thread = followed_as(state, id);
    usp_blocked_thread blocked;
    if (!usp_look_at_blocked(id, &blocked))
        return;
    const usp_arch *arch = usp_arch_for(blocked.registers.cpu);
    thread->waiting_sp = blocked.registers.value[arch->sp];
    thread->looks_while_waking = 0;
    thread->waiting_pc = blocked.registers.value[arch->pc];
}

static usp_activity activity_of(uint32_t id) {
    usp_activity activity = usp_tracee_activity(id);
    usp_blocked_thread stopped;
    bool has_waited = activity == USP_IN_SYSTEM_CALL && usp_look_at_blocked(id, &stopped) &&
                      usp_is_in_waiting_call(&stopped);
    return has_waited ? USP_IN_WAIT : activity;
}

/* A thread that has been woken counts as running while it waits for a CPU, so it is often met in
 * its call. For one that can also work, such as read, only having seen it blocked there tells. */
static void charge(const round_state *state, capture *taken) {
    enum { MOST_LOOKS_WHILE_WAKING = 2 }; /* After which it is taken to be at work in that call. */
    followed_thread *thread = followed_as(state, taken->event.tid);
    const usp_arch *arch = usp_arch_for(taken->registers.cpu);
    bool is_waking = taken->registers.value[arch->sp] == thread->waiting_sp &&
                     taken->registers.value[arch->pc] == thread->waiting_pc;
    if (!is_waking || ++thread->looks_while_waking > MOST_LOOKS_WHILE_WAKING)
        thread->waiting_sp = 0;
    taken->count =
        usp_account_charge(&thread->account, thread->used, state->sampler->common->period_ns,
                           is_waking ? USP_IN_WAIT : activity_of(taken->event.tid));
    taken->event.amount *= taken->count;
}

static usp_status capture_stopped(void *context, usp_tracee *threads, size_t count,
                                  usp_error *error) {
    round_state *state = context;
    for (size_t i = 0; i < count; i++) {
        capture taken = start_capture(state, (uint32_t)threads[i].id);
        if (threads[i].is_spared) {
            if (!usp_vector_push(&state->spared, taken.event.tid))
                return usp_fail_no_memory(error);
            continue;
        }
        if (!threads[i].is_stopped || !usp_tracee_registers(taken.event.tid, &taken.registers)) {
            state->sampler->common->status.lost += is_wall(state);
            continue;
        }
        if (!is_wall(state))
            charge(state, &taken);
        if (taken.count && !(usp_vector_reserve(&state->captures, 1) && copy_stack(state, &taken) &&
                             usp_vector_push(&state->captures, taken)))
            return usp_fail_no_memory(error);
    }
    return USP_OK;
}

static bool walk(round_state *state, capture *taken, usp_sample *sample) {
    taken->event.stack.data = state->stacks.items + taken->stack_at;
    state->sampler->machine.moment = taken->moment;
    bool has_memory =
        usp_machine_walk(&state->sampler->machine, &taken->event, &taken->registers, sample);
    sample->count = taken->count;
    return has_memory;
}

/* Leaves `*is_done` false if the thread turns out to be running. */
static usp_status sample_blocked(round_state *state, uint32_t thread, bool *is_done) {
    usp_machine *machine = &state->sampler->machine;
    usp_error *error = state->sampler->common->error;
    usp_blocked_thread blocked;
    if (!usp_look_at_blocked(thread, &blocked))
        return USP_OK;
    capture taken = start_capture(state, thread);
    taken.registers = blocked.registers;
    state->stacks.count = 0;
    if (!copy_stack(state, &taken))
        return usp_fail_no_memory(error);
    if (!(*is_done = usp_is_still_blocked(&blocked))) {
        usp_free_moment(taken.moment);
        return USP_OK;
    }
    usp_sample sample;
    bool has_memory = walk(state, &taken, &sample);
    if (has_memory && sample.stop != USP_STOP_COMPLETE &&
        usp_machine_recover_frame_pointer(machine, &taken.event, &taken.registers))
        has_memory = walk(state, &taken, &sample);
    usp_status status =
        has_memory ? usp_machine_deliver(machine, &sample, error) : usp_fail_no_memory(error);
    machine->moment = NULL;
    usp_free_moment(taken.moment);
    return status;
}

/* Whether a thread that is active has used CPU time that no sample stands for. Whether it runs just
 * now is left to the tracer to ask, since a short burst would be over by the time of the stop. */
static bool is_due(const round_state *state, followed_thread *thread, uint32_t id,
                   usp_thread_state now) {
    const usp_linux_sampler *sampler = state->sampler;
    usp_cpu_time used = usp_proc_exact_time(id, now.used);
    if (used.total_ns < thread->used.total_ns) /* Another thread has its id. */
        *thread = (followed_thread){0};
    if (used.total_ns > thread->used.total_ns || now.activity == 'R')
        thread->active_ns = usp_now_ns();
    thread->used = used;
    if (sampler->machine.round == 1 && !sampler->common->options.command)
        thread->account.charged = used;
    if (usp_now_ns() - thread->active_ns > USP_NS_PER_SECOND)
        return false;
    usp_sampler *common = sampler->common;
    common->is_behind |= usp_account_is_behind(&thread->account, used, common->period_ns);
    return usp_account_is_due(&thread->account, used, common->period_ns);
}

/* Samples the threads that need no stop, and lists the others. */
static usp_status choose_threads(round_state *state) {
    usp_linux_sampler *sampler = state->sampler;
    bool has_mappings = false;
    usp_status status = USP_OK;
    state->to_stop.count = 0;
    for (size_t i = 0; status == USP_OK && i < state->threads.count; i++) {
        uint32_t id = state->threads.items[i];
        usp_thread_state now = usp_proc_state(id);
        followed_thread *thread = follow(state, id);
        if (!thread)
            return usp_fail_no_memory(sampler->common->error);
        if (now.activity == 'Z' || now.activity == 'X' ||
            !(is_wall(state) || is_due(state, thread, id, now)))
            continue;
        bool is_done = false;
        status = usp_report_thread(sampler, state->pid, id);
        if (status == USP_OK && !has_mappings) {
            status = usp_report_mappings(sampler, state->pid, id);
            if (status == USP_OK && !usp_get_ready_for_stop(&sampler->machine, state->pid))
                status = usp_fail_no_memory(sampler->common->error);
            has_mappings = true;
        }
        if (status == USP_OK && is_wall(state) && now.activity != 'R')
            status = sample_blocked(state, id, &is_done);
        if (status == USP_OK && !is_done && !usp_vector_push(&state->to_stop, id))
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

static usp_status sample_spared(round_state *state) {
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < state->spared.count; i++) {
        bool is_done = !is_wall(state);
        if (is_done)
            note_wait(state, state->spared.items[i]);
        else
            status = sample_blocked(state, state->spared.items[i], &is_done);
        state->sampler->common->status.lost += !is_done;
    }
    return status;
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
                                 .thread_count = state->to_stop.count,
                                 .spares = usp_has_blocked};
    state->spared.count = state->captures.count = state->stacks.count = 0;
    usp_status status = usp_with_process_stopped(&request, error);
    /* A child may be set-uid or under a debugger, and any process may just have exited. */
    bool is_refused = status == USP_ERROR_PERMISSION &&
                      (state->has_stopped_any || state->pid != sampler->common->status.pid);
    sampler->common->status.lost += is_refused && is_wall(state) ? state->to_stop.count : 0;
    if (is_refused || status == USP_ERROR_NOT_FOUND)
        return USP_OK;
    state->has_stopped_any = true;
    for (size_t i = 0; i < state->captures.count; i++) {
        if (status == USP_OK)
            status = deliver(state, &state->captures.items[i]);
        sampler->machine.moment = NULL;
        usp_free_moment(state->captures.items[i].moment);
    }
    return status == USP_OK ? sample_spared(state) : status;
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
    usp_interner_free(&state->followed_before);
    state->followed_before = state->followed;
    state->followed = (usp_interner){.value_size = sizeof(followed_thread)};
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

/* With that of the threads and children that came and went between two looks. */
static uint64_t family_time(const usp_linux_sampler *sampler) {
    uint64_t ns = 0;
    for (size_t i = 0; i < sampler->family.count; i++)
        ns += usp_proc_total_time(sampler->family.items[i]);
    return ns;
}

usp_status usp_sample_by_ptrace(usp_linux_sampler *sampler) {
    round_state state = {.sampler = sampler};
    usp_status status = USP_OK;
    uint64_t earlier_ns = sampler->common->options.command ? 0 : family_time(sampler);
    for (uint64_t last_round = 0, counted_at = 0; status == USP_OK;) {
        bool is_over = usp_sampling_is_over(sampler);
        if (!is_wall(&state) && (is_over || usp_now_ns() - counted_at > USP_TICK_NS)) {
            counted_at = usp_now_ns();
            uint64_t used_ns = usp_max(family_time(sampler), sampler->command_cpu_ns);
            usp_sampler_note_time(sampler->common, usp_max(used_ns, earlier_ns) - earlier_ns);
        }
        if (is_over)
            break;
        uint64_t delay = usp_sampler_delay(sampler->common, last_round);
        if (delay) {
            nanosleep(&(struct timespec){.tv_nsec = (long)delay}, NULL);
            continue;
        }
        uint64_t before = sampler->machine.samples;
        status = sample_family(&state);
        /* A missed tick loses no CPU time: a later sample stands for it. */
        last_round = is_wall(&state) ? sampler->machine.samples - before : 0;
    }
    usp_free(state.threads.items);
    usp_free(state.to_stop.items);
    usp_free(state.spared.items);
    usp_interner_free(&state.followed);
    usp_interner_free(&state.followed_before);
    usp_free(state.captures.items);
    usp_free(state.stacks.items);
    char subject[32];
    (void)snprintf(subject, sizeof subject, "process %" PRIu32, state.pid);
    return status == USP_ERROR_PERMISSION ? usp_blame(sampler->common->error, status, subject)
                                          : status;
}
