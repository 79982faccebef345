#include "targets/perf/held.h"

#include "arch/linux_abi.h"

enum { LONG_REST_NS = 100000000, JUST_AFTER_NS = 100000000 };

static usp_held_thread *find_thread(const usp_held *held, uint32_t id) {
    for (size_t i = held->threads.count; i-- > 0;)
        if (held->threads.items[i].id == id)
            return &held->threads.items[i];
    return NULL;
}

static bool follows_system_call(usp_space *space, uint64_t pc) {
    const usp_linux_abi *abi = space->arch->linux_abi;
    uint8_t code[sizeof abi->system_call];
    size_t size = abi->system_call_size;
    return usp_space_read(space, pc - size, code, size) == size &&
           memcmp(code, abi->system_call, size) == 0;
}

static bool copy_sample(usp_machine *machine, const usp_sample *sample, bool is_stop,
                        usp_held_sample *copy) {
    const usp_process *process = usp_machine_process(machine, sample->pid);
    usp_sample_frame *frames = process ? usp_alloc(sample->frame_count, sizeof *frames) : NULL;
    if (!frames)
        return false;
    *copy = (usp_held_sample){*sample, .place = machine->place};
    copy->sample.frames = memcpy(frames, sample->frames, sample->frame_count * sizeof *frames);
    while (copy->kernel_frames < sample->frame_count &&
           (frames[copy->kernel_frames].flags & USP_FRAME_KERNEL))
        copy->kernel_frames++;
    copy->is_in_call = (is_stop || copy->kernel_frames) && process->space &&
                       follows_system_call(process->space, copy->place.pc);
    return true;
}

usp_held_thread *usp_hold_sample(usp_held *held, const usp_sample *sample) {
    usp_held_thread *thread = find_thread(held, sample->thread_id);
    if (!thread) {
        if (!usp_vector_push(&held->threads,
                             (usp_held_thread){sample->pid, .id = sample->thread_id}))
            return NULL;
        thread = &held->threads.items[held->threads.count - 1];
    }
    if (!usp_vector_reserve(&thread->samples, 1) ||
        !copy_sample(held->machine, sample, false, &thread->samples.items[thread->samples.count]))
        return NULL;
    thread->samples.count++;
    held->count++;
    if (sample->time_ns > thread->sampled_ns + LONG_REST_NS)
        thread->run_ns = 0;
    thread->run_ns += sample->weight;
    thread->sampled_ns = sample->time_ns;
    return thread;
}

static void forget(usp_held_sample *held) {
    usp_free((void *)held->sample.frames);
    held->sample.frames = NULL;
}

static void drop_forgotten(usp_held *held, usp_held_thread *thread) {
    size_t kept = 0;
    for (size_t i = 0; i < thread->samples.count; i++)
        if (thread->samples.items[i].sample.frames)
            thread->samples.items[kept++] = thread->samples.items[i];
    held->count -= thread->samples.count - kept;
    thread->samples.count = kept;
}

static usp_status hand_over(usp_machine *machine, const usp_sample *sample, usp_moment *moment,
                            usp_error *error) {
    machine->moment = moment;
    usp_status status = usp_machine_hand_over(machine, sample, error);
    machine->moment = NULL;
    return status;
}

static usp_status deliver_with_kernel(usp_held *held, const usp_held_thread *thread,
                                      const usp_held_sample *taken, usp_error *error) {
    const usp_sample *stop = &thread->stop.sample;
    usp_sample sample = taken->sample;
    sample.stop = stop->stop;
    sample.frame_count = taken->kernel_frames + stop->frame_count;
    if (!usp_vector_reserve(&held->joined, sample.frame_count))
        return usp_fail_no_memory(error);
    usp_sample_frame *frames = held->joined.items;
    sample.frames = memcpy(frames, taken->sample.frames, taken->kernel_frames * sizeof *frames);
    memcpy(frames + taken->kernel_frames, stop->frames, stop->frame_count * sizeof *frames);
    return hand_over(held->machine, &sample, thread->moment, error);
}

/* Has the thread's last stop stand for its samples from before `time`.
 *
 * A thread that has just been woken is met in its system call more often than it spends time there.
 * So a stop in a call stands only for samples in that call, and any other stop for none of those.
 * A sample keeps its kernel frames if the program's stack was then just as it is at the stop. */
static usp_status stand_for(usp_held *held, usp_held_thread *thread, uint64_t time,
                            usp_error *error) {
    const usp_held_sample *stop = &thread->stop;
    usp_sample sum = stop->sample;
    usp_status status = USP_OK;
    sum.count = sum.weight = 0;
    for (size_t i = 0; sum.frames && status == USP_OK && i < thread->samples.count; i++) {
        usp_held_sample *taken = &thread->samples.items[i];
        bool is_same = taken->place.pc == stop->place.pc && taken->place.sp == stop->place.sp;
        if (taken->sample.time_ns >= time || (stop->is_in_call ? !is_same : taken->is_in_call))
            continue;
        if (taken->kernel_frames && is_same && taken->place.stack_hash == stop->place.stack_hash) {
            status = deliver_with_kernel(held, thread, taken, error);
        } else {
            sum.count += taken->sample.count;
            sum.weight += taken->sample.weight;
        }
        forget(taken);
    }
    drop_forgotten(held, thread);
    return status == USP_OK && sum.count ? hand_over(held->machine, &sum, thread->moment, error)
                                         : status;
}

static void forget_stop(usp_held_thread *thread) {
    forget(&thread->stop);
    usp_free_moment(thread->moment);
    thread->moment = NULL;
}

/* A stop can meet a library whose event has not been read yet, which the next stop will know. If
 * that one ends in the same way, the cause is another. */
static bool should_try_again(usp_held_thread *thread, const usp_sample *sample) {
    bool is_lost = sample->stop == USP_STOP_NO_MODULE || sample->stop == USP_STOP_BAD_UNWIND_INFO;
    bool is_first = is_lost && !thread->was_lost;
    thread->was_lost = is_lost;
    return is_first;
}

usp_status usp_settle_samples(usp_held *held, const usp_event *event,
                              const usp_registers *registers, usp_moment *moment,
                              usp_error *error) {
    usp_machine *machine = held->machine;
    usp_held_thread *thread = find_thread(held, event->tid);
    usp_sample sample;
    usp_held_sample copy;
    machine->moment = moment;
    bool has_memory = usp_machine_walk(machine, event, registers, &sample);
    bool is_of_use = has_memory && thread && sample.frame_count &&
                     usp_has_moment(machine, &sample) && !should_try_again(thread, &sample);
    machine->moment = NULL;
    if (!is_of_use || !(has_memory = copy_sample(machine, &sample, true, &copy))) {
        usp_free_moment(moment);
        return has_memory ? USP_OK : usp_fail_no_memory(error);
    }
    usp_held_thread before = *thread;
    thread->stop = copy;
    thread->moment = moment;
    usp_status status = stand_for(held, thread, UINT64_MAX, error);
    /* A thread's last samples are more often outside a call, so such a stop is the one to keep. */
    if (copy.is_in_call && before.stop.sample.frames) {
        forget_stop(thread);
        thread->stop = before.stop;
        thread->moment = before.moment;
    } else {
        forget_stop(&before);
    }
    return status;
}

static usp_status let_go(usp_held *held, usp_held_thread *thread, uint64_t time, usp_error *error) {
    if (!thread->samples.count || thread->samples.items[0].sample.time_ns >= time)
        return USP_OK;
    uint64_t reach = thread->stop.sample.time_ns + JUST_AFTER_NS;
    usp_status status = stand_for(held, thread, usp_min(time, reach), error);
    for (size_t i = 0; status == USP_OK && i < thread->samples.count; i++) {
        usp_held_sample *taken = &thread->samples.items[i];
        if (taken->sample.time_ns >= time)
            break;
        status = hand_over(held->machine, &taken->sample, NULL, error);
        held->missed += !taken->is_in_call;
        forget(taken);
    }
    drop_forgotten(held, thread);
    return status;
}

static void remove_thread(usp_held *held, usp_held_thread *thread) {
    for (size_t i = 0; i < thread->samples.count; i++)
        forget(&thread->samples.items[i]);
    held->count -= thread->samples.count;
    usp_free(thread->samples.items);
    forget_stop(thread);
    *thread = held->threads.items[--held->threads.count];
}

usp_status usp_release_samples(usp_held *held, uint32_t pid, uint32_t id, usp_error *error) {
    usp_status status = USP_OK;
    for (size_t i = held->threads.count; i-- > 0;) {
        usp_held_thread *thread = &held->threads.items[i];
        if (thread->pid != pid || (id && thread->id != id))
            continue;
        if (status == USP_OK)
            status = let_go(held, thread, UINT64_MAX, error);
        remove_thread(held, thread);
    }
    return status;
}

usp_status usp_expire_samples(usp_held *held, uint64_t time, usp_error *error) {
    usp_status status = USP_OK;
    for (size_t i = held->threads.count; status == USP_OK && i-- > 0;) {
        usp_held_thread *thread = &held->threads.items[i];
        status = let_go(held, thread, time, error);
        if (thread->sampled_ns < time)
            remove_thread(held, thread);
    }
    return status;
}

void usp_held_free(usp_held *held) {
    while (held->threads.count)
        remove_thread(held, held->threads.items);
    usp_free(held->threads.items);
    usp_free(held->joined.items);
}
