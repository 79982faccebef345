#include "targets/perf/backlog.h"

#include "base/out_of_memory.h"

enum { MOST_BYTES = 8 << 20 };

static void load_kernel(void *task) {
    usp_backlog *backlog = task;
    usp_oom_mark mark = usp_mark_oom();
    usp_kernel_load(&backlog->kernel);
    backlog->ran_short = usp_oom_since(mark);
    atomic_store(&backlog->is_done, true);
}

static void start_loading(void *context) {
    usp_backlog *backlog = context;
    const usp_read_options *options = backlog->options;
    backlog->kernel = backlog->machine->kernel;
    backlog->is_waiting = options->start_task(options->context, load_kernel, backlog) == USP_OK;
    /* Until the task has ended, the machine knows of no names. */
    backlog->machine->kernel.is_loaded = backlog->is_waiting;
}

/* Loading symbols is the slowest thing that naming the sample will take. */
static void prepare_names(usp_symbolizer *symbolizer, const usp_sample *sample) {
    const usp_module *last = NULL;
    for (size_t i = sample->frame_count; symbolizer && i-- > 0;) {
        const usp_sample_frame *frame = &sample->frames[i];
        usp_symbols_info info = {.size = sizeof info};
        if (frame->module && frame->module != last && !frame->name)
            usp_symbolizer_describe(symbolizer, frame->module, &info);
        last = frame->module;
    }
}

/* The names of generated code go with their process, which may end before the wait does. */
static bool hold(usp_backlog *backlog, const usp_sample *sample) {
    size_t count = sample->frame_count;
    usp_sample_frame *frames = usp_arena_alloc(&backlog->arena, count, sizeof *frames);
    if (!frames || !usp_vector_reserve(&backlog->samples, 1))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *name = sample->frames[i].name;
        frames[i] = sample->frames[i];
        if (name && !(frames[i].name = usp_arena_string(&backlog->arena, name)))
            return false;
        backlog->bytes += sizeof *frames + (name ? strlen(name) : 0);
    }
    for (size_t i = 0; i < count; i++)
        usp_module_retain(frames[i].module);
    backlog->bytes += sizeof *sample;
    usp_sample *held = &backlog->samples.items[backlog->samples.count++];
    *held = *sample;
    held->frames = frames;
    return true;
}

static usp_status deliver_held(usp_backlog *backlog, usp_status status, usp_error *error) {
    for (size_t i = 0; i < backlog->samples.count; i++) {
        const usp_sample *sample = &backlog->samples.items[i];
        usp_sample_frame *frames = (usp_sample_frame *)sample->frames;
        for (size_t j = 0; j < sample->frame_count && frames[j].flags & USP_FRAME_KERNEL; j++)
            frames[j].name = usp_kernel_frame_name(&backlog->machine->kernel, &frames[j]);
        if (status == USP_OK)
            status = backlog->options->on_sample(backlog->options->context, sample, error);
        for (size_t j = 0; j < sample->frame_count; j++)
            usp_module_release(frames[j].module);
    }
    return status;
}

static usp_status end_wait(usp_backlog *backlog, usp_error *error) {
    for (unsigned attempt = 0; !atomic_load(&backlog->is_done); attempt++)
        usp_back_off(attempt);
    backlog->is_waiting = false;
    backlog->machine->kernel = backlog->kernel;
    usp_status status =
        deliver_held(backlog, backlog->ran_short ? usp_fail_no_memory(error) : USP_OK, error);
    usp_free(backlog->samples.items);
    usp_arena_free(&backlog->arena);
    return status;
}

static usp_status take(void *context, const usp_sample *sample, usp_error *error) {
    usp_backlog *backlog = context;
    const usp_read_options *options = backlog->options;
    if (!backlog->is_waiting)
        return options->on_sample(options->context, sample, error);
    if (!hold(backlog, sample))
        return usp_fail_no_memory(error);
    if (atomic_load(&backlog->is_done) || backlog->bytes > MOST_BYTES)
        return end_wait(backlog, error);
    prepare_names(options->symbolizer, sample);
    return USP_OK;
}

/* A name is for samples that have been delivered. */
static usp_status pass_name(void *context, usp_module *module, uint64_t offset, const char *name,
                            usp_error *error) {
    usp_backlog *backlog = context;
    usp_status status = usp_backlog_finish(backlog, USP_OK, error);
    return status == USP_OK
               ? backlog->on_name(backlog->options->context, module, offset, name, error)
               : status;
}

usp_status usp_backlog_poll(usp_backlog *backlog, usp_error *error) {
    return backlog->is_waiting && atomic_load(&backlog->is_done) ? end_wait(backlog, error)
                                                                 : USP_OK;
}

void usp_backlog_init(usp_backlog *backlog, usp_machine *machine, const usp_read_options *options) {
    *backlog =
        (usp_backlog){.options = options, .machine = machine, .on_name = machine->sink.on_name};
    machine->sink.on_name = backlog->on_name ? pass_name : NULL;
    machine->sink.on_sample = take;
    machine->sink.context = backlog;
    machine->on_kernel_needed = options->start_task ? start_loading : NULL;
}

usp_status usp_backlog_finish(usp_backlog *backlog, usp_status status, usp_error *error) {
    usp_error later;
    usp_status ended =
        backlog->is_waiting ? end_wait(backlog, status == USP_OK ? error : &later) : USP_OK;
    return status == USP_OK ? ended : status;
}
