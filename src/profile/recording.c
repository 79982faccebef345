/* Reading recordings. Names may come after the samples that need them, so a file is read twice. */
#include "profile/recording.h"

#include "base/intern.h"
#include "space/module.h"

#include <inttypes.h>

typedef struct {
    uint32_t caller, frame, depth;
} recorded_stack;

typedef struct {
    uint32_t pid, id;
    const char *name;
} recorded_thread;

typedef struct {
    usp_input *input;
    const usp_read_options *options;
    usp_read_summary *summary;
    usp_error *error;
    USP_VECTOR(usp_module *) modules;
    USP_VECTOR(usp_sample_frame) frames;
    USP_VECTOR(recorded_stack) stacks;
    USP_VECTOR(recorded_thread) threads;
    USP_VECTOR(usp_sample_frame) sample_frames;
    usp_interner late_names; /* By module id and offset. */
    usp_arena texts;
    uint64_t time;
    const char *damage;
} recording;

/* An id from `least` to `count`; 0 after a failure. */
static uint32_t read_id(usp_reader *body, uint64_t least, size_t count) {
    uint64_t id = usp_read_uleb(body);
    if (id < least || id > count)
        usp_reader_fail(body, "a record refers to something that was not defined");
    return body->problem ? 0 : (uint32_t)id;
}

static bool read_module(recording *state, usp_reader *body) {
    usp_module_info info = {.format = (usp_format)usp_read_uleb(body)};
    info.cpu = (usp_cpu)usp_read_uleb(body);
    info.length = usp_read_uleb(body);
    info.file_offset = usp_read_uleb(body);
    const char **strings[] = {&info.path, &info.name, &info.code_id, &info.debug_id,
                              &info.debug_file};
    for (size_t i = 0; i < USP_COUNT(strings); i++)
        *strings[i] = usp_read_string(body);
    /* The first number tells modules of generated code apart, as their ids here do already. */
    for (size_t i = 0; i <= USP_COUNT(info.fingerprint) && usp_reader_left(body); i++) {
        uint64_t number = usp_read_uleb(body);
        if (i)
            info.fingerprint[i - 1] = number;
    }
    usp_module *module =
        usp_vector_reserve(&state->modules, 1) ? usp_module_create(&info, NULL, false) : NULL;
    if (!module)
        return false;
    module->provider = (usp_provider){state->options->provider, state->options->provider_context};
    state->modules.items[state->modules.count++] = module;
    return true;
}

static bool read_frame(recording *state, usp_reader *body) {
    uint64_t place[2] = {read_id(body, 0, state->modules.count)};
    place[1] = usp_read_uleb(body);
    usp_sample_frame frame = {place[1], place[0] ? state->modules.items[place[0] - 1] : NULL,
                              .flags = (uint32_t)usp_read_uleb(body)};
    const char *name = usp_read_string(body);
    uint32_t late = usp_intern_find(&state->late_names, place, sizeof place);
    if (*name && !(frame.name = usp_arena_string(&state->texts, name)))
        return false;
    if (!*name && late)
        frame.name = *(const char **)usp_interned_value(&state->late_names, late);
    return usp_vector_push(&state->frames, frame);
}

static bool read_name(recording *state, usp_reader *body) {
    uint64_t place[2] = {usp_read_uleb(body)};
    place[1] = usp_read_uleb(body);
    const char **name = (const char **)usp_intern_value(&state->late_names, place, sizeof place);
    return name && (*name = usp_arena_string(&state->texts, usp_read_string(body)));
}

static bool read_stack(recording *state, usp_reader *body) {
    recorded_stack stack = {.caller = read_id(body, 0, state->stacks.count)};
    stack.frame = read_id(body, 1, state->frames.count);
    stack.depth = stack.caller ? state->stacks.items[stack.caller - 1].depth + 1 : 1;
    if (stack.depth > USP_RECORDING_DEPTH)
        usp_reader_fail(body, "a stack has over 65,536 frames");
    return usp_vector_push(&state->stacks, stack);
}

static bool read_thread(recording *state, usp_reader *body) {
    recorded_thread thread = {.pid = (uint32_t)usp_read_uleb(body)};
    thread.id = (uint32_t)usp_read_uleb(body);
    thread.name = usp_arena_string(&state->texts, usp_read_string(body));
    return thread.name && usp_vector_push(&state->threads, thread);
}

static usp_status read_sample(recording *state, usp_reader *body) {
    uint32_t thread_id = read_id(body, 1, state->threads.count);
    uint32_t stack = read_id(body, 0, state->stacks.count);
    usp_sample sample = {.size = sizeof sample, .stop = (usp_stop_reason)usp_read_uleb(body)};
    sample.time_ns = state->time += usp_read_uleb(body);
    sample.count = usp_max(usp_read_uleb(body), 1);
    sample.weight = usp_read_uleb(body);
    if (body->problem)
        return USP_OK;
    state->sample_frames.count = 0;
    for (; stack; stack = state->stacks.items[stack - 1].caller)
        if (!usp_vector_push(&state->sample_frames,
                             state->frames.items[state->stacks.items[stack - 1].frame - 1]))
            return usp_fail_no_memory(state->error);
    const recorded_thread *thread = &state->threads.items[thread_id - 1];
    sample.pid = thread->pid;
    sample.thread_id = thread->id;
    sample.thread_name = thread->name;
    sample.frames = state->sample_frames.items;
    sample.frame_count = state->sample_frames.count;
    state->summary->samples += sample.count;
    return state->options->on_sample(state->options->context, &sample, state->error);
}

static usp_status read_record(recording *state, uint64_t type, usp_reader *body) {
    static bool (*const definitions[])(recording *,
                                       usp_reader *) = {[USP_RECORDED_MODULE] = read_module,
                                                        [USP_RECORDED_FRAME] = read_frame,
                                                        [USP_RECORDED_STACK] = read_stack,
                                                        [USP_RECORDED_THREAD] = read_thread};
    if (type == USP_RECORDED_SAMPLE)
        return read_sample(state, body);
    if (type == USP_RECORDED_LOST)
        state->summary->lost = usp_read_uleb(body);
    if (type == USP_RECORDED_UNSEEN) {
        state->summary->unseen_ns = usp_read_uleb(body);
        state->summary->gaps = (usp_gaps)usp_read_uleb(body);
    }
    if (type < USP_COUNT(definitions) && definitions[type] && !definitions[type](state, body))
        return usp_fail_no_memory(state->error);
    return USP_OK;
}

uint64_t usp_next_record(usp_input *input, usp_reader *body) {
    enum { LONGEST_HEADER = 20, LONGEST_BODY = 16 << 20 };
    usp_reader header = usp_reader_at(usp_input_peek(input, LONGEST_HEADER), 0);
    uint64_t type = usp_read_uleb(&header), size = usp_read_uleb(&header);
    if (header.problem || size > LONGEST_BODY)
        return 0;
    *body = usp_reader_at(usp_input_take(input, header.offset + (size_t)size), header.offset);
    return usp_reader_left(body) == size ? type : 0;
}

static usp_status read_records(recording *state) {
    usp_input *input = state->input;
    usp_reader body;
    for (uint64_t type; input->size && (type = usp_next_record(input, &body));)
        if (type == USP_RECORDED_NAME && !read_name(state, &body))
            return usp_fail_no_memory(state->error);
    usp_input_seek(input, USP_RECORDING_HEADER);
    usp_status status = USP_OK;
    while (status == USP_OK && !state->damage) {
        uint64_t start = input->offset, type = usp_next_record(input, &body);
        if (type == USP_RECORDED_END)
            break;
        status = type ? read_record(state, type, &body) : USP_OK;
        state->damage = type ? body.problem : "it ends early; its writer may have been killed";
        if (start >> 20 != input->offset >> 20)
            state->options->on_progress(state->options->context, input->offset, input->size);
    }
    return status;
}

usp_status usp_read_recording(usp_input *input, const usp_read_options *options,
                              usp_read_summary *summary, usp_error *error) {
    usp_span header = usp_input_take(input, USP_RECORDING_HEADER);
    if (header.size < USP_RECORDING_HEADER)
        return usp_fail(error, USP_ERROR_FORMAT, "it ends inside its header");
    if (usp_load16(header.data + 8) != USP_RECORDING_MAJOR)
        return usp_fail(error, USP_ERROR_UNSUPPORTED,
                        "it is a recording of version %u, and this unspool reads version %d",
                        usp_load16(header.data + 8), USP_RECORDING_MAJOR);
    summary->unit = usp_load32(header.data + 12);
    recording state = {input, options, summary, error,
                       .late_names = {.value_size = sizeof(const char *)}};
    usp_status status = read_records(&state);
    summary->is_cut = state.damage != NULL;
    if (state.damage) {
        usp_error note;
        usp_error_set(&note, USP_OK, "read up to offset %" PRIu64 ": %s", input->offset,
                      state.damage);
        options->on_warning(options->context, note.message);
    }
    for (size_t i = 0; i < state.modules.count; i++)
        usp_module_release(state.modules.items[i]);
    usp_free((void *)state.modules.items);
    usp_free(state.frames.items);
    usp_free(state.stacks.items);
    usp_free(state.threads.items);
    usp_free(state.sample_frames.items);
    usp_interner_free(&state.late_names);
    usp_arena_free(&state.texts);
    return status;
}
