#include "targets/etl/system.h"

#include "base/text.h"
#include "base/utf16.h"

/* A thread or process runs on for a moment after its end, so only a beginning ends another. */
static bool note_id(usp_timeline *timeline, const usp_etl_record *record, uint32_t id,
                    uintptr_t value) {
    usp_etl_phase phase = record->phase == USP_BEGINS ? USP_BEGINS : USP_EXISTS;
    return usp_vector_push(&timeline->mentions,
                           (usp_mention){record->time, id, (uint64_t)id + 1, 0, phase, value});
}

static bool note_process(usp_etl_system *system, const usp_etl_record *record) {
    const char *name = usp_arena_text(&system->names, record->name.data, record->name.size);
    return name && note_id(&system->processes, record, record->pid, (uintptr_t)name) &&
           (record->phase != USP_BEGINS || note_id(&system->births, record, record->pid, 0));
}

static bool note_thread(usp_etl_system *system, const usp_etl_record *record) {
    if (record->kind == USP_RECORD_THREAD &&
        !note_id(&system->threads, record, record->thread_id, record->pid))
        return false;
    if (!record->name.size && record->phase != USP_BEGINS)
        return true;
    const char *name = record->name.size ? usp_arena_utf16(&system->names, record->name) : "";
    return name && note_id(&system->thread_names, record, record->thread_id, (uintptr_t)name);
}

static bool note_method(usp_etl_system *system, const usp_etl_record *record) {
    size_t prefix = usp_to_utf8(USP_UTF16, record->data, NULL);
    char *name =
        usp_arena_alloc(&system->names, prefix + usp_to_utf8(USP_UTF16, record->name, NULL) + 2, 1);
    if (!name)
        return false;
    usp_to_utf8(USP_UTF16, record->data, name);
    if (prefix)
        name[prefix++] = '.';
    usp_to_utf8(USP_UTF16, record->name, name + prefix);
    usp_mention mention = {record->time, record->address, record->address + record->size,
                           record->pid,  record->phase,   (uintptr_t)name};
    return usp_vector_push(&system->methods.mentions, mention);
}

bool usp_etl_system_note(usp_etl_system *system, const usp_etl_record *record) {
    switch (record->kind) {
    case USP_RECORD_PROCESS:
        return note_process(system, record);
    case USP_RECORD_THREAD:
    case USP_RECORD_THREAD_NAME:
        return note_thread(system, record);
    case USP_RECORD_METHOD:
        return note_method(system, record);
    case USP_RECORD_INTERVAL:
        return usp_vector_push(
            &system->intervals.mentions,
            (usp_mention){record->time, 0, 1, 0, USP_EXISTS, (uintptr_t)record->size});
    default:
        return usp_etl_images_note(&system->images, record);
    }
}

#define TIMELINES(system) \
    { \
        &(system)->processes, &(system)->thread_names, &(system)->methods, &(system)->threads, \
            &(system)->intervals, &(system)->births \
    }

bool usp_etl_system_seal(usp_etl_system *system, usp_provider provider) {
    usp_timeline *all[] = TIMELINES(system);
    for (size_t i = 0; i < USP_COUNT(all); i++)
        if (!usp_timeline_seal(all[i]))
            return false;
    return usp_etl_images_seal(&system->images, provider);
}

void usp_etl_system_free(usp_etl_system *system) {
    usp_timeline *all[] = TIMELINES(system);
    for (size_t i = 0; i < USP_COUNT(all); i++)
        usp_timeline_free(all[i]);
    usp_etl_images_free(&system->images);
    usp_arena_free(&system->names);
}

bool usp_etl_pid_of(const usp_etl_system *system, uint32_t thread_id, uint64_t time,
                    uint32_t *pid) {
    const usp_mention *thread =
        usp_timeline_find(&system->threads, 0, thread_id, usp_moment_at(time));
    *pid = thread ? (uint32_t)thread->value : USP_IDLE_PID;
    return thread || !thread_id;
}

uint64_t usp_etl_interval_ns(const usp_etl_system *system, uint64_t time) {
    enum { DEFAULT = 10000 };
    const usp_mention *setting = usp_timeline_find(&system->intervals, 0, 0, usp_moment_at(time));
    return 100 * (uint64_t)(setting && setting->value ? setting->value : DEFAULT);
}

static const char *name_at(const usp_timeline *names, uint32_t id, uint64_t time) {
    const usp_mention *mention = usp_timeline_find(names, 0, id, usp_moment_at(time));
    return mention ? (const char *)mention->value : "";
}

void usp_etl_name_thread(const usp_etl_system *system, uint32_t pid, uint32_t thread_id,
                         uint64_t time, char *name, size_t size) {
    const char *process = pid || !thread_id ? name_at(&system->processes, pid, time) : "";
    const char *thread = name_at(&system->thread_names, thread_id, time);
    usp_text text = usp_text_in(name, size);
    if (*process)
        usp_text_add(&text, "%.260s", process);
    else if (pid)
        usp_text_add(&text, "process %u", pid);
    else
        usp_text_add(&text, "unknown process");
    if (*thread)
        usp_text_add(&text, ": %.200s", thread);
}

/* Windows soon reuses a pid, and the code of its earlier process is not always seen to go. */
static usp_moment life_around(const usp_etl_system *system, uint32_t pid, uint64_t time) {
    usp_moment moment = usp_moment_at(time);
    size_t count;
    const usp_mention *births = usp_timeline_history(&system->births, pid, &count);
    size_t past = usp_count_up_to(births, count, sizeof *births, time);
    if (past)
        moment.since = births[past - 1].time;
    if (past < count)
        moment.until = births[past].time;
    return moment;
}

void usp_etl_locate(const usp_etl_system *system, uint32_t pid, uint64_t time,
                    usp_sample_frame *frames, size_t count) {
    usp_moment life = life_around(system, pid, time);
    const usp_timeline *images = &system->images.timeline;
    for (usp_sample_frame *frame = frames; frame < frames + count; frame++) {
        uint64_t address = frame->offset - (frame->flags & USP_FRAME_AFTER_CALL);
        const usp_mention *image = usp_timeline_find(images, pid, address, life);
        const usp_mention *method = usp_timeline_find(&system->methods, pid, address, life);
        bool is_own = pid != USP_IDLE_PID && pid != USP_SYSTEM_PID && (image || method);
        if (usp_etl_is_high(system, address) && !(is_own && system->word_size == 4)) {
            frame->flags |= USP_FRAME_KERNEL;
            if (!image) /* Drivers are listed under either pid. */
                image = usp_timeline_find(images, USP_IDLE_PID, address, usp_moment_at(time));
            if (!image)
                image = usp_timeline_find(images, USP_SYSTEM_PID, address, usp_moment_at(time));
        }
        if (image) {
            frame->module = (usp_module *)image->value;
            frame->offset -= image->start;
        }
        if (method) {
            frame->name = (const char *)method->value;
            frame->flags |= image ? 0 : USP_FRAME_GENERATED;
        }
    }
}
