#include "targets/perf/moment.h"

#include "base/text.h"

typedef struct usp_mixer {
    usp_interner files; /* A module for each source file. */
    USP_VECTOR(usp_sample_frame) frames;
    char note[160];
} mixer;

typedef struct {
    const usp_live_access *live;
    uint32_t thread;
} still_thread;

bool usp_get_ready_for_stop(usp_machine *machine, uint32_t pid) {
    usp_process *process = usp_machine_process(machine, pid);
    machine->reads_runtimes = true;
    return process &&
           usp_process_prepare(process,
                               process->space ? usp_space_cpu(process->space) : machine->cpu, 0);
}

static size_t read_still(void *context, uint64_t address, void *buffer, size_t size) {
    const still_thread *still = context;
    return still->live->read(still->thread, address, buffer, size);
}

/* What follows the copy is in the snapshot, if the walk has a use for it. */
static void open_other_stacks(usp_process *process, usp_walk_options *options) {
    if (usp_runtimes_switcher(process->runtimes))
        options->flags |= USP_WALK_WHOLE_STACK;
}

bool usp_take_moment(usp_machine *machine, const usp_event *event, const usp_registers *registers,
                     uint64_t thread_pointer, usp_moment **result) {
    usp_process *process = usp_machine_process(machine, event->pid);
    *result = NULL;
    if (!process)
        return false;
    usp_runtime *interpreter = usp_runtimes_interpreter(process->runtimes);
    bool switches = usp_runtimes_switcher(process->runtimes);
    if (!(interpreter || switches) || usp_space_cpu(process->space) != registers->cpu)
        return true;
    usp_moment *moment = *result = usp_alloc(1, sizeof *moment);
    if (!moment)
        return false;
    const usp_arch *arch = process->space->arch;
    usp_memory memory = {read_still, .context = &(still_thread){machine->live, event->tid}};
    usp_walk_options options = {sizeof options, USP_WALK_NO_SCAN, event->stack.data,
                                registers->value[arch->sp], .stack_size = event->stack.size};
    bool has_memory = true;
    if (switches) { /* This walk serves only to have the snapshot take its pages. */
        moment->memory.source = memory;
        machine->moment = moment;
        open_other_stacks(process, &options);
        has_memory = usp_walk_native(process->space, registers, &options, &moment->native);
        machine->moment = NULL;
        moment->memory.source = (usp_memory){0};
    }
    usp_runtime_thread thread = usp_runtime_thread_of(arch, event->tid, registers, &options);
    thread.thread_pointer = thread_pointer;
    return has_memory &&
           (!interpreter || usp_read_script_stack(interpreter, &memory, &thread, &moment->script));
}

void usp_free_moment(usp_moment *moment) {
    if (!moment)
        return;
    usp_script_stack_free(&moment->script);
    usp_free(moment->native.frames.items);
    usp_snapshot_free(&moment->memory);
    usp_free(moment);
}

bool usp_walk_with_moment(usp_process *process, const usp_registers *registers,
                          usp_walk_options *options) {
    usp_moment *moment = process->machine->moment;
    if (!moment)
        return true;
    open_other_stacks(process, options);
    return !moment->script.frames.count ||
           usp_walk_native(process->space, registers, options, &moment->native);
}

static bool is_in(const usp_runtime *runtime, const usp_sample_frame *frame) {
    return frame->module && usp_module_part(frame->module, USP_FILE_IMAGE) == runtime->file;
}

static bool runs_frames(const usp_runtime *runtime, const usp_sample_frame *frame) {
    uint64_t pc = runtime->bias + runtime->file->image.base + frame->offset;
    return is_in(runtime, frame) &&
           runtime->ops->runs_frames(runtime, (usp_query){pc, frame->flags & USP_FRAME_AFTER_CALL});
}

/* 1 + the index of the outermost frame that runs the interpreter's, or 0. */
static size_t outermost_runner(const usp_runtime *runtime, const usp_sample *sample) {
    size_t end = sample->frame_count;
    while (end && !runs_frames(runtime, &sample->frames[end - 1]))
        end--;
    return end;
}

bool usp_is_interpreting(const usp_process *process, const usp_sample *sample) {
    const usp_runtime *interpreter = usp_runtimes_interpreter(process->runtimes);
    return interpreter && !interpreter->problem && outermost_runner(interpreter, sample);
}

/* A few samples that end at a switch are not worth stopping a program for. */
bool usp_needs_moment(usp_process *process, const usp_sample *sample) {
    enum { ONE_IN = 400 };
    if (usp_is_interpreting(process, sample))
        return true;
    if (!usp_runtimes_switcher(process->runtimes))
        return false;
    int32_t balance = process->whole_stacks + (sample->stop == USP_STOP_COMPLETE ? 1 : -ONE_IN);
    if (balance >= -2 * ONE_IN && balance <= 2 * ONE_IN)
        process->whole_stacks = balance;
    return balance < 0;
}

bool usp_has_moment(usp_machine *machine, const usp_sample *sample) {
    const usp_process *process = usp_machine_process(machine, sample->pid);
    const usp_runtime *interpreter = process ? usp_runtimes_interpreter(process->runtimes) : NULL;
    usp_moment *moment = machine->moment;
    if (!moment || !interpreter || interpreter->problem)
        return true;
    usp_place_script_stack(interpreter, &moment->native, &moment->script);
    return moment->script.frames.count || usp_runtimes_switcher(process->runtimes);
}

static usp_module *module_for(mixer *state, const char *path) {
    usp_module **module = (usp_module **)usp_intern_value(&state->files, path, strlen(path));
    usp_module_info info = {.format = USP_FORMAT_RUNTIME, .length = UINT64_MAX, .path = path};
    if (module && !*module)
        *module = usp_module_create(&info, NULL, false);
    return module ? *module : NULL;
}

static bool add_script_frames(mixer *state, const usp_runtime *runtime, const usp_moment *moment,
                              const usp_sample *sample) {
    const usp_script_frame *next = moment->script.frames.items;
    const usp_script_frame *end = next + moment->script.frames.count;
    for (size_t i = 0, user = 0; i < sample->frame_count; i++) {
        usp_sample_frame frame = sample->frames[i];
        bool is_user = !(frame.flags & USP_FRAME_KERNEL), is_runner = false;
        for (; is_user && next < end && (next->native <= user || i + 1 == sample->frame_count);
             next++) {
            usp_module *file = module_for(state, next->file);
            if (!file)
                return false;
            state->frames.items[state->frames.count++] = (usp_sample_frame){
                next->line, file, next->qualified_name, .flags = USP_FRAME_INTERPRETED};
            is_runner = true;
        }
        /* A trampoline of -X perf only repeats the frame that it calls the loop for. */
        bool is_trampoline = i && (frame.flags & USP_FRAME_GENERATED) &&
                             runs_frames(runtime, &sample->frames[i - 1]);
        if (is_trampoline || (is_in(runtime, &frame) && (runtime->owns_binary || is_runner)))
            frame.flags |= USP_FRAME_INTERPRETER;
        state->frames.items[state->frames.count++] = frame;
        user += is_user;
    }
    return true;
}

static void add_note(mixer *state, const usp_runtime *runtime, const usp_sample *sample,
                     size_t runner) {
    usp_text note = usp_text_in(state->note, sizeof state->note);
    if (runtime->problem)
        usp_text_add(&note, "[frames not read: %s]", runtime->problem);
    else
        usp_text_add(&note, "[%s frames not read]", runtime->name);
    for (size_t i = 0; i < sample->frame_count; i++) {
        if (i + 1 == runner)
            state->frames.items[state->frames.count++] =
                (usp_sample_frame){.name = state->note, .flags = USP_FRAME_INTERPRETED};
        state->frames.items[state->frames.count++] = sample->frames[i];
    }
}

bool usp_mix_sample(usp_machine *machine, usp_sample *sample) {
    const usp_process *process =
        machine->reads_runtimes ? usp_machine_process(machine, sample->pid) : NULL;
    const usp_runtime *runtime = process ? usp_runtimes_interpreter(process->runtimes) : NULL;
    if (!runtime)
        return true;
    usp_moment *moment = machine->moment;
    if (moment)
        usp_place_script_stack(runtime, &moment->native, &moment->script);
    size_t count = moment ? moment->script.frames.count : 0;
    size_t runner = count ? 0 : outermost_runner(runtime, sample);
    if (!count && !runner)
        return true;
    if (!machine->mixer && (machine->mixer = usp_alloc(1, sizeof(mixer))))
        machine->mixer->files.value_size = sizeof(usp_module *);
    mixer *state = machine->mixer;
    if (!state)
        return false;
    state->frames.count = 0;
    if (!usp_vector_reserve(&state->frames, sample->frame_count + count + 1) ||
        (count && !add_script_frames(state, runtime, moment, sample)))
        return false;
    if (!count)
        add_note(state, runtime, sample, runner);
    sample->frames = state->frames.items;
    sample->frame_count = state->frames.count;
    return true;
}

void usp_free_mixer(usp_machine *machine) {
    mixer *state = machine->mixer;
    if (!state)
        return;
    for (uint32_t id = 1; id <= usp_interned_count(&state->files); id++)
        usp_module_release(*(usp_module **)usp_interned_value(&state->files, id));
    usp_interner_free(&state->files);
    usp_free(state->frames.items);
    usp_free(state);
}
