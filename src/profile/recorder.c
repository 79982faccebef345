/* Writing recordings. A definition's bytes are its key, so each is written once. */
#include "base/folder.h"
#include "base/intern.h"
#include "base/sized.h"
#include "profile/buffer.h"
#include "profile/earlier_file.h"
#include "profile/recording.h"
#include "space/module.h"

#include <errno.h>

struct usp_recorder {
    usp_output file;
    char *path, *earlier_path;
    usp_buffer out, body;
    usp_interner handles; /* Of pointers to modules of generated code, each retained. */
    usp_interner defined[USP_RECORDED_THREAD + 1];
    uint64_t time, lost;
};

static usp_status status_of(const usp_recorder *recorder, usp_error *error) {
    if (recorder->file.problem)
        return usp_fail_errno(error, recorder->file.problem, recorder->path);
    return recorder->out.status == USP_OK ? USP_OK : usp_fail_no_memory(error);
}

static void put_string(usp_buffer *body, const char *text) {
    text = text ? text : "";
    usp_put(body, text, strlen(text) + 1);
}

static void emit(usp_recorder *recorder, usp_recorded type) {
    usp_buffer *body = &recorder->body;
    if (body->status != USP_OK)
        recorder->out.status = body->status;
    usp_put_uleb(&recorder->out, type);
    usp_put_uleb(&recorder->out, body->bytes.count);
    usp_put(&recorder->out, body->bytes.items, body->bytes.count);
    body->bytes.count = 0;
}

/* The id of the definition in `body`, which is written if it is new. */
static uint32_t define(usp_recorder *recorder, usp_recorded type) {
    usp_interner *set = &recorder->defined[type];
    uint32_t known = usp_interned_count(set);
    uint32_t id = usp_intern(set, recorder->body.bytes.items, recorder->body.bytes.count);
    if (!id)
        recorder->out.status = USP_ERROR_NO_MEMORY;
    if (id > known)
        emit(recorder, type);
    recorder->body.bytes.count = 0;
    return id;
}

/* Generated code has no identity but its handle, since two JITs may use one address. */
static uint32_t number_generated(usp_recorder *recorder, usp_module *module) {
    uint32_t known = usp_interned_count(&recorder->handles);
    uint32_t number = usp_intern(&recorder->handles, (const void *)&module, sizeof(usp_module *));
    if (!number)
        recorder->out.status = USP_ERROR_NO_MEMORY;
    if (number > known)
        usp_module_retain(module);
    return number;
}

static uint32_t define_module(usp_recorder *recorder, usp_module *module) {
    const usp_module_info *info = &module->info;
    uint64_t numbers[] = {info->format, info->cpu, info->length, info->file_offset};
    const char *strings[] = {info->path, info->name, info->code_id, info->debug_id,
                             info->debug_file};
    for (size_t i = 0; i < USP_COUNT(numbers); i++)
        usp_put_uleb(&recorder->body, numbers[i]);
    for (size_t i = 0; i < USP_COUNT(strings); i++)
        put_string(&recorder->body, strings[i]);
    usp_put_uleb(&recorder->body,
                 info->format == USP_FORMAT_RUNTIME ? number_generated(recorder, module) : 0);
    for (size_t i = 0; info->fingerprint[0] && i < USP_COUNT(info->fingerprint); i++)
        usp_put_uleb(&recorder->body, info->fingerprint[i]);
    return define(recorder, USP_RECORDED_MODULE);
}

static void destroy(usp_recorder *recorder) {
    for (uint32_t id = 1; id <= usp_interned_count(&recorder->handles); id++)
        usp_module_release(*(usp_module *const *)usp_interned_key(&recorder->handles, id));
    usp_interner_free(&recorder->handles);
    for (size_t type = 0; type < USP_COUNT(recorder->defined); type++)
        usp_interner_free(&recorder->defined[type]);
    usp_free(recorder->out.bytes.items);
    usp_free(recorder->body.bytes.items);
    usp_free(recorder->path);
    usp_free(recorder->earlier_path);
    usp_free(recorder);
}

static usp_status start_file(usp_recorder *recorder, usp_unit unit, usp_error *error) {
    usp_status status = usp_set_aside(recorder->path, &recorder->earlier_path, error);
    if (status != USP_OK)
        return status;
    if (!(recorder->file.stream = usp_stream_open(recorder->path, true)))
        return usp_fail_errno(error, errno, recorder->path);
    recorder->out = (usp_buffer){usp_output_write, .context = &recorder->file};
    usp_put_text(&recorder->out, USP_RECORDING_MAGIC);
    usp_put(&recorder->out, (uint16_t[]){USP_RECORDING_MAJOR, USP_RECORDING_MINOR}, 4);
    usp_put(&recorder->out, &unit, sizeof unit);
    return usp_recorder_flush(recorder, 0, error);
}

usp_status usp_recorder_create(const char *path, usp_unit unit, usp_recorder **result,
                               usp_error *error) {
    *result = NULL;
    usp_recorder *recorder = usp_alloc(1, sizeof *recorder);
    if (!recorder || !(recorder->path = usp_strdup(path))) {
        usp_free(recorder);
        return usp_fail_no_memory(error);
    }
    /* Until it has its header, another recorder would take the file for an empty one. */
    intptr_t lock = usp_folder_lock_for(path);
    usp_status status = start_file(recorder, unit, error);
    usp_folder_unlock(lock);
    if (status == USP_OK)
        *result = recorder;
    else if (recorder->file.stream)
        usp_recorder_close(recorder, NULL);
    else
        destroy(recorder);
    return status;
}

const char *usp_recorder_earlier_file(const usp_recorder *recorder) {
    return recorder->earlier_path;
}

usp_status usp_recorder_add(usp_recorder *recorder, const usp_sample *given, usp_error *error) {
    usp_sample sample;
    usp_status status = USP_SIZED_READ(usp_sample, frame_count, &sample, given, error);
    if (status != USP_OK)
        return status;
    if (sample.frame_count > USP_RECORDING_DEPTH) {
        sample.frame_count = USP_RECORDING_DEPTH;
        sample.stop = USP_STOP_FRAME_LIMIT;
    }
    usp_buffer *body = &recorder->body;
    uint32_t stack = 0, module = 0;
    for (size_t i = sample.frame_count; i-- > 0;) {
        usp_module *own = sample.frames[i].module;
        if (!own || i + 1 == sample.frame_count || own != sample.frames[i + 1].module)
            module = own ? define_module(recorder, own) : 0;
        usp_put_uleb(body, module);
        usp_put_uleb(body, sample.frames[i].offset);
        usp_put_uleb(body, sample.frames[i].flags);
        put_string(body, sample.frames[i].name);
        uint32_t frame = define(recorder, USP_RECORDED_FRAME);
        usp_put_uleb(body, stack);
        usp_put_uleb(body, frame);
        stack = define(recorder, USP_RECORDED_STACK);
    }
    usp_put_uleb(body, sample.pid);
    usp_put_uleb(body, sample.thread_id);
    put_string(body, sample.thread_name);
    uint64_t fields[] = {define(recorder, USP_RECORDED_THREAD),
                         stack,
                         sample.stop,
                         sample.time_ns - recorder->time,
                         usp_max(sample.count, 1),
                         sample.weight};
    recorder->time = sample.time_ns;
    for (size_t i = 0; i < USP_COUNT(fields); i++)
        usp_put_uleb(body, fields[i]);
    emit(recorder, USP_RECORDED_SAMPLE);
    return status_of(recorder, error);
}

usp_status usp_recorder_name(usp_recorder *recorder, usp_module *module, uint64_t offset,
                             const char *name, usp_error *error) {
    usp_put_uleb(&recorder->body, module ? define_module(recorder, module) : 0);
    usp_put_uleb(&recorder->body, offset);
    put_string(&recorder->body, name);
    emit(recorder, USP_RECORDED_NAME);
    return status_of(recorder, error);
}

usp_status usp_recorder_flush(usp_recorder *recorder, uint64_t lost, usp_error *error) {
    if (lost != recorder->lost) {
        usp_put_uleb(&recorder->body, recorder->lost = lost);
        emit(recorder, USP_RECORDED_LOST);
    }
    usp_buffer_flush(&recorder->out);
    return status_of(recorder, error);
}

usp_status usp_recorder_unseen(usp_recorder *recorder, uint64_t unseen_ns, usp_gaps gaps,
                               usp_error *error) {
    usp_put_uleb(&recorder->body, unseen_ns);
    usp_put_uleb(&recorder->body, gaps);
    emit(recorder, USP_RECORDED_UNSEEN);
    return status_of(recorder, error);
}

usp_status usp_recorder_close(usp_recorder *recorder, usp_error *error) {
    if (!recorder)
        return USP_OK;
    emit(recorder, USP_RECORDED_END);
    usp_status status = usp_recorder_flush(recorder, recorder->lost, error);
    int problem = usp_output_close(&recorder->file);
    if (problem && status == USP_OK)
        status = usp_fail_errno(error, problem, recorder->path);
    destroy(recorder);
    return status;
}
