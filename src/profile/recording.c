/* Reading recordings. Names may come after the samples that need them, so a file is read twice. */
#include "profile/recording.h"

#include "base/inflate.h"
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
    USP_VECTOR(usp_frame_symbols) symbols; /* Of each frame. */
    USP_VECTOR(const char *) strings;
    USP_VECTOR(recorded_stack) stacks;
    USP_VECTOR(recorded_thread) threads;
    USP_VECTOR(uint32_t) heap_stack; /* The last allocations' frames, outermost first. */
    USP_VECTOR(usp_sample_frame) sample_frames;
    USP_VECTOR(usp_frame_symbols) sample_symbols;
    bool has_symbols;
    usp_interner late_names; /* By module id and offset. */
    usp_arena texts;
    uint64_t time;
    const char *damage;
} recording;

static const char no_measures[] =
    "only a recording of the heap or an ETL trace has a choice of measures";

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
    return usp_vector_push(&state->symbols, (usp_frame_symbols){0}) &&
           usp_vector_push(&state->frames, frame);
}

static bool read_text(recording *state, usp_reader *body) {
    const char *text = usp_arena_string(&state->texts, usp_read_string(body));
    return text && usp_vector_push(&state->strings, text);
}

static const char *read_text_id(recording *state, usp_reader *body, uint64_t least) {
    uint32_t id = read_id(body, least, state->strings.count);
    return id ? state->strings.items[id - 1] : NULL;
}

/* A caller that knows nothing of `symbols` still gets the function's name. */
static bool read_symbols(recording *state, usp_reader *body) {
    size_t count = read_id(body, 1, state->frames.count ? USP_MAX_SYMBOLS : 0);
    if (body->problem)
        return true;
    usp_symbol *symbols = usp_arena_alloc(&state->texts, count, sizeof *symbols);
    if (!symbols)
        return false;
    for (usp_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        symbol->function = read_text_id(state, body, 0);
        const char *raw_name = read_text_id(state, body, 0);
        symbol->raw_name = symbol->function ? raw_name : NULL;
        symbol->file = read_text_id(state, body, 0);
        symbol->line = (uint32_t)usp_read_uleb(body);
        symbol->column = (uint32_t)usp_read_uleb(body);
        symbol->flags = (uint32_t)usp_read_uleb(body);
    }
    usp_sample_frame *frame = &state->frames.items[state->frames.count - 1];
    const usp_symbol *outermost = &symbols[count - 1];
    if (!frame->name && outermost->function && *outermost->function) {
        frame->name = outermost->function;
        frame->flags |= USP_FRAME_FALLBACK_NAME |
                        (outermost->flags & USP_SYMBOL_NEAREST ? USP_FRAME_NEAREST_NAME : 0U);
    }
    state->symbols.items[state->frames.count - 1] = (usp_frame_symbols){symbols, count};
    state->has_symbols = true;
    return true;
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

static bool add_frame(recording *state, uint32_t id) {
    return usp_vector_push(&state->sample_frames, state->frames.items[id - 1]) &&
           (!state->has_symbols ||
            usp_vector_push(&state->sample_symbols, state->symbols.items[id - 1]));
}

/* With the frames that have been added. */
static usp_status deliver(recording *state, usp_sample *sample, uint32_t thread_id) {
    const recorded_thread *thread = &state->threads.items[thread_id - 1];
    sample->pid = thread->pid;
    sample->thread_id = thread->id;
    sample->thread_name = thread->name;
    sample->frames = state->sample_frames.items;
    sample->frame_count = state->sample_frames.count;
    sample->symbols = state->has_symbols ? state->sample_symbols.items : NULL;
    state->sample_frames.count = state->sample_symbols.count = 0;
    state->summary->samples += sample->count;
    return state->options->on_sample(state->options->context, sample, state->error);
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
    if (state->options->measure > USP_MEASURE_CPU)
        return usp_fail(state->error, USP_ERROR_ARGUMENT, "%s", no_measures);
    for (; stack; stack = state->stacks.items[stack - 1].caller)
        if (!add_frame(state, state->stacks.items[stack - 1].frame))
            return usp_fail_no_memory(state->error);
    return deliver(state, &sample, thread_id);
}

static void apply_measure(usp_sample *sample, usp_measure measure) {
    if (measure == USP_MEASURE_PEAK || measure == USP_MEASURE_HEAP) {
        sample->count = measure == USP_MEASURE_PEAK ? sample->peak_count : sample->leaked_count;
        sample->weight = measure == USP_MEASURE_PEAK ? sample->peak_bytes : sample->leaked_bytes;
    }
}

static usp_status read_allocations(recording *state, usp_reader *body) {
    uint32_t thread_id = read_id(body, 1, state->threads.count);
    usp_sample sample = {.size = sizeof sample, .heap = read_text_id(state, body, 1)};
    sample.stop = (usp_stop_reason)usp_read_uleb(body);
    uint64_t *sums[] = {&sample.count,      &sample.weight,       &sample.peak_count,
                        &sample.peak_bytes, &sample.leaked_count, &sample.leaked_bytes};
    for (size_t i = 0; i < USP_COUNT(sums); i++)
        *sums[i] = usp_read_uleb(body);
    state->heap_stack.count = read_id(body, 0, state->heap_stack.count);
    for (uint32_t left = read_id(body, 0, USP_RECORDING_DEPTH - state->heap_stack.count);
         left && !body->problem; left--)
        if (!usp_vector_push(&state->heap_stack, read_id(body, 1, state->frames.count)))
            return usp_fail_no_memory(state->error);
    apply_measure(&sample, state->options->measure);
    if (body->problem || !sample.count)
        return USP_OK;
    for (size_t i = state->heap_stack.count; i-- > 0;)
        if (!add_frame(state, state->heap_stack.items[i]))
            return usp_fail_no_memory(state->error);
    return deliver(state, &sample, thread_id);
}

static usp_status read_record(recording *state, uint64_t type, usp_reader *body) {
    static bool (*const definitions[])(recording *, usp_reader *) = {
        [USP_RECORDED_MODULE] = read_module, [USP_RECORDED_FRAME] = read_frame,
        [USP_RECORDED_STACK] = read_stack,   [USP_RECORDED_THREAD] = read_thread,
        [USP_RECORDED_TEXT] = read_text,     [USP_RECORDED_SYMBOLS] = read_symbols};
    if (type == USP_RECORDED_SAMPLE)
        return read_sample(state, body);
    if (type == USP_RECORDED_ALLOCATIONS)
        return read_allocations(state, body);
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

static usp_status read_deflated(recording *state, usp_reader *body) {
    enum { LARGEST = 32 << 20 };
    uint64_t size = usp_read_uleb(body);
    usp_arena arena = {0};
    usp_span plain = {0};
    usp_status status =
        size > LARGEST ? USP_ERROR_FORMAT
                       : usp_inflate(&arena, USP_ZLIB, usp_read_span(body, usp_reader_left(body)),
                                     size, &plain, state->error);
    if (status != USP_OK && status != USP_ERROR_NO_MEMORY && status != USP_ERROR_UNSUPPORTED) {
        usp_reader_fail(body, "a deflated record is damaged");
        status = USP_OK;
    }
    for (usp_reader rest = usp_reader_at(plain, 0);
         status == USP_OK && !body->problem && usp_reader_left(&rest);) {
        uint64_t type = usp_read_uleb(&rest);
        usp_reader inner = usp_reader_at(usp_read_span(&rest, usp_read_uleb(&rest)), 0);
        if (!rest.problem)
            status = read_record(state, type, &inner);
        if (rest.problem || inner.problem)
            usp_reader_fail(body, rest.problem ? rest.problem : inner.problem);
    }
    usp_arena_free(&arena);
    return status;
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
        status = type == USP_RECORDED_DEFLATED ? read_deflated(state, &body)
                 : type                        ? read_record(state, type, &body)
                                               : USP_OK;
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
    if (options->measure &&
        (options->measure == USP_MEASURE_CPU) != (summary->unit != USP_UNIT_BYTES))
        return usp_fail(error, USP_ERROR_ARGUMENT, "%s",
                        options->measure == USP_MEASURE_CPU ? "it has no CPU samples"
                                                            : no_measures);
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
    usp_free(state.symbols.items);
    usp_free((void *)state.strings.items);
    usp_free(state.heap_stack.items);
    usp_free(state.sample_symbols.items);
    usp_free(state.stacks.items);
    usp_free(state.threads.items);
    usp_free(state.sample_frames.items);
    usp_interner_free(&state.late_names);
    usp_arena_free(&state.texts);
    return status;
}
