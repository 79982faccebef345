/* Writing recordings. A definition's bytes are its key, so each is written once. */
#include "base/folder.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/sized.h"
#include "profile/deflate.h"
#include "profile/earlier_file.h"
#include "profile/names.h"
#include "profile/recording.h"
#include "space/module.h"

#include <errno.h>

/* A frame of the last sample. Most of the next one's outer frames are the same. */
typedef struct {
    uint64_t offset;
    uint32_t module, flags;
    bool has_name;
    uint32_t frame, stack; /* Their ids; the stack's is 0 until it is needed. */
} last_frame;

typedef struct {
    usp_module *module; /* Retained, so that no other can come to have its address. */
    uint32_t id;
} recent_module;

enum { RECENT_MODULES = 128 };

struct usp_recorder {
    usp_output file;
    char *path, *earlier_path;
    usp_buffer out, body;
    usp_interner handles; /* Of pointers to modules of generated code, each retained. */
    usp_interner defined[USP_RECORDED_TEXT + 1];
    uint32_t forgotten_threads;
    recent_module recent[RECENT_MODULES];
    USP_VECTOR(last_frame) last; /* Outermost first. */
    size_t heap_depth;           /* How many of those are also the last record of allocations'. */
    bool is_deflating;
    usp_buffer pending; /* Records that are to be deflated together. */
    usp_symbolizer *symbolizer;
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

static void emit_to(usp_recorder *recorder, usp_buffer *to, usp_recorded type, usp_buffer *body) {
    usp_put_uleb(to, type);
    usp_put_uleb(to, body->bytes.count);
    usp_put(to, body->bytes.items, body->bytes.count);
    if (body->status != USP_OK || to->status != USP_OK)
        recorder->out.status = body->status != USP_OK ? body->status : to->status;
    body->bytes.count = 0;
}

static void put_pending(void *pending, usp_buffer *to) {
    usp_put(to, ((usp_buffer *)pending)->bytes.items, ((usp_buffer *)pending)->bytes.count);
}

static void emit_pending(usp_recorder *recorder) {
    usp_buffer packed = {0};
    if (!recorder->pending.bytes.count)
        return;
    usp_put_uleb(&packed, recorder->pending.bytes.count);
    if (usp_deflate(&packed, USP_ZLIB_FAST, put_pending, &recorder->pending))
        emit_to(recorder, &recorder->out, USP_RECORDED_DEFLATED, &packed);
    else
        put_pending(&recorder->pending, &recorder->out);
    recorder->pending.bytes.count = 0;
    usp_free(packed.bytes.items);
}

/* Names and the end are sought by readers that inflate nothing. */
static void emit(usp_recorder *recorder, usp_recorded type) {
    enum { PILE = 1 << 20 };
    bool is_plain =
        !recorder->is_deflating || type == USP_RECORDED_NAME || type == USP_RECORDED_END;
    if (is_plain || recorder->pending.bytes.count >= PILE)
        emit_pending(recorder);
    emit_to(recorder, is_plain ? &recorder->out : &recorder->pending, type, &recorder->body);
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
    recent_module *recent = &recorder->recent[usp_hash((uintptr_t)module) % RECENT_MODULES];
    if (recent->module == module)
        return recent->id;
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
    usp_module_release(recent->module);
    *recent = (recent_module){usp_module_retain(module), define(recorder, USP_RECORDED_MODULE)};
    return recent->id;
}

static void destroy(usp_recorder *recorder) {
    for (uint32_t id = 1; id <= usp_interned_count(&recorder->handles); id++)
        usp_module_release(*(usp_module *const *)usp_interned_key(&recorder->handles, id));
    usp_interner_free(&recorder->handles);
    for (size_t type = 0; type < USP_COUNT(recorder->defined); type++)
        usp_interner_free(&recorder->defined[type]);
    for (size_t i = 0; i < RECENT_MODULES; i++)
        usp_module_release(recorder->recent[i].module);
    usp_free(recorder->last.items);
    usp_free(recorder->pending.bytes.items);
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

void usp_recorder_embed_names(usp_recorder *recorder, usp_symbolizer *symbolizer) {
    recorder->symbolizer = symbolizer;
}

static void emit_numbers(usp_recorder *recorder, usp_recorded type, const uint64_t *numbers,
                         size_t count) {
    for (size_t i = 0; i < count; i++)
        usp_put_uleb(&recorder->body, numbers[i]);
    emit(recorder, type);
}

static uint32_t define_text(usp_recorder *recorder, const char *text) {
    if (!text)
        return 0;
    put_string(&recorder->body, text);
    return define(recorder, USP_RECORDED_TEXT);
}

/* For the frame that has just been defined. */
static USP_NOINLINE void emit_symbols(usp_recorder *recorder, const usp_sample *sample,
                                      size_t index) {
    usp_symbol found[USP_MAX_SYMBOLS];
    usp_frame_symbols names = sample->symbols ? sample->symbols[index] : (usp_frame_symbols){0};
    if (!names.count)
        names = (usp_frame_symbols){found, usp_symbols_of_frame(recorder->symbolizer,
                                                                &sample->frames[index], 0, found,
                                                                USP_COUNT(found))};
    uint64_t numbers[1 + 6 * USP_MAX_SYMBOLS], *next = numbers;
    *next++ = usp_min(names.count, USP_MAX_SYMBOLS);
    for (const usp_symbol *symbol = names.symbols + names.count - numbers[0];
         symbol < names.symbols + names.count; symbol++) {
        *next++ = define_text(recorder, symbol->function);
        *next++ = define_text(recorder, symbol->raw_name);
        *next++ = define_text(recorder, symbol->file);
        *next++ = symbol->line;
        *next++ = symbol->column;
        *next++ = symbol->flags;
    }
    if (names.count)
        emit_numbers(recorder, USP_RECORDED_SYMBOLS, numbers, (size_t)(next - numbers));
}

static uint32_t define_frame(usp_recorder *recorder, const usp_sample *sample, size_t index,
                             uint32_t module) {
    const usp_sample_frame *frame = &sample->frames[index];
    uint32_t known = usp_interned_count(&recorder->defined[USP_RECORDED_FRAME]);
    usp_put_uleb(&recorder->body, module);
    usp_put_uleb(&recorder->body, frame->offset);
    usp_put_uleb(&recorder->body, frame->flags);
    put_string(&recorder->body, frame->name);
    uint32_t id = define(recorder, USP_RECORDED_FRAME);
    if (id > known && (recorder->symbolizer || sample->symbols))
        emit_symbols(recorder, sample, index);
    return id;
}

/* Makes the sample's frames the last ones. */
static void define_frames(usp_recorder *recorder, const usp_sample *sample) {
    size_t shared = 0;
    uint32_t module = 0;
    for (size_t i = sample->frame_count, at = 0; i-- > 0; at++) {
        const usp_sample_frame *frame = &sample->frames[i];
        last_frame *last = &recorder->last.items[at];
        if (!at || frame->module != frame[1].module)
            module = frame->module ? define_module(recorder, frame->module) : 0;
        if (shared == at && at < recorder->last.count && last->offset == frame->offset &&
            last->module == module && last->flags == frame->flags && !last->has_name &&
            !frame->name)
            shared++;
        else
            *last = (last_frame){frame->offset,
                                 module,
                                 frame->flags,
                                 frame->name != NULL,
                                 define_frame(recorder, sample, i, module),
                                 0};
    }
    recorder->last.count = sample->frame_count;
    recorder->heap_depth = usp_clamp(recorder->heap_depth, shared);
}

static uint32_t define_stack(usp_recorder *recorder) {
    uint32_t stack = 0;
    for (size_t i = 0; i < recorder->last.count; i++) {
        last_frame *last = &recorder->last.items[i];
        if (!last->stack) {
            usp_put_uleb(&recorder->body, stack);
            usp_put_uleb(&recorder->body, last->frame);
            last->stack = define(recorder, USP_RECORDED_STACK);
        }
        stack = last->stack;
    }
    return stack;
}

/* Threads come and go without end, so they are forgotten now and then, and defined again. */
static uint32_t define_thread(usp_recorder *recorder, const usp_sample *sample) {
    enum { MOST_REMEMBERED = 2048 };
    usp_interner *threads = &recorder->defined[USP_RECORDED_THREAD];
    if (usp_interned_count(threads) >= MOST_REMEMBERED) {
        recorder->forgotten_threads += usp_interned_count(threads);
        usp_interner_free(threads);
    }
    usp_put_uleb(&recorder->body, sample->pid);
    usp_put_uleb(&recorder->body, sample->thread_id);
    put_string(&recorder->body, sample->thread_name);
    return recorder->forgotten_threads + define(recorder, USP_RECORDED_THREAD);
}

/* Each stack comes about once, so it is spelt out rather than defined. */
static void emit_allocations(usp_recorder *recorder, const usp_sample *sample, uint32_t thread) {
    uint64_t fields[] = {thread,
                         define_text(recorder, sample->heap),
                         sample->stop,
                         usp_max(sample->count, 1),
                         sample->weight,
                         sample->peak_count,
                         sample->peak_bytes,
                         sample->leaked_count,
                         sample->leaked_bytes,
                         recorder->heap_depth,
                         recorder->last.count - recorder->heap_depth};
    for (size_t i = 0; i < USP_COUNT(fields); i++)
        usp_put_uleb(&recorder->body, fields[i]);
    while (recorder->heap_depth < recorder->last.count)
        usp_put_uleb(&recorder->body, recorder->last.items[recorder->heap_depth++].frame);
    emit(recorder, USP_RECORDED_ALLOCATIONS);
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
    if (!usp_vector_reserve(&recorder->last, sample.frame_count))
        return usp_fail_no_memory(error);
    recorder->is_deflating |= sample.heap != NULL;
    define_frames(recorder, &sample);
    uint32_t thread = define_thread(recorder, &sample);
    if (sample.heap) {
        emit_allocations(recorder, &sample, thread);
        return status_of(recorder, error);
    }
    uint64_t fields[] = {thread,
                         define_stack(recorder),
                         sample.stop,
                         sample.time_ns - recorder->time,
                         usp_max(sample.count, 1),
                         sample.weight};
    recorder->time = sample.time_ns;
    emit_numbers(recorder, USP_RECORDED_SAMPLE, fields, USP_COUNT(fields));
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
    emit_pending(recorder);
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
