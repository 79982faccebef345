/* Threads and processes, as they come and go. */
#include "targets/perf/machine.h"

#include "base/text.h"
#include "targets/perf/moment.h"

typedef struct {
    const char *name;
    bool is_alive;
} thread;

typedef uint32_t thread_key[2];

void usp_machine_init(usp_machine *machine) {
    *machine = (usp_machine){.round = 1,
                             .build_ids = {.value_size = sizeof(const char *)},
                             .binaries = {.value_size = sizeof(usp_binary)},
                             .processes = {.value_size = sizeof(usp_process)},
                             .threads = {.value_size = sizeof(thread)}};
}

usp_process *usp_machine_process(usp_machine *machine, uint32_t pid) {
    usp_process *process = usp_intern_value(&machine->processes, &pid, sizeof pid);
    if (process) {
        process->machine = machine;
        process->pid = pid;
    }
    return process;
}

static thread *thread_of(usp_machine *machine, uint32_t pid, uint32_t tid) {
    return usp_intern_value(&machine->threads, (thread_key){pid, tid}, sizeof(thread_key));
}

static thread *live_thread(usp_machine *machine, uint32_t pid, uint32_t tid) {
    thread *found = thread_of(machine, pid, tid);
    usp_process *process = usp_machine_process(machine, pid);
    if (!found || !process)
        return NULL;
    process->thread_count += !found->is_alive;
    found->is_alive = true;
    return found;
}

const char *usp_machine_thread_name(usp_machine *machine, uint32_t pid, uint32_t tid) {
    const thread *found = thread_of(machine, pid, tid);
    return !found ? NULL : found->name ? found->name : pid ? "" : "swapper";
}

static const char *hex_of(usp_machine *machine, usp_span bytes) {
    char id[USP_ID_CAPACITY];
    usp_text text = usp_text_in(id, sizeof id);
    usp_text_add_hex(&text, bytes, false);
    return usp_intern_text(&machine->texts, id);
}

static const char kernel_path[] = "[kernel.kallsyms]";

bool usp_machine_expect_id(usp_machine *machine, const char *path, usp_span build_id) {
    const char **id = (const char **)usp_intern_value(&machine->build_ids, path, strlen(path));
    if (!id || !(*id = hex_of(machine, build_id)))
        return false;
    if (strcmp(path, kernel_path) == 0)
        memcpy(machine->kernel.build_id, *id, strlen(*id) + 1);
    return true;
}

/* The kernel's own mapping is named for a symbol, whose address is in its offset. */
static bool map_kernel(usp_machine *machine, const usp_event *event) {
    if (!usp_span_has_prefix(event->text, USP_LITERAL(kernel_path)))
        return true;
    usp_text anchor = usp_text_in(machine->kernel.anchor, sizeof machine->kernel.anchor);
    usp_text_add(&anchor, "%s", (const char *)event->text.data + strlen(kernel_path));
    machine->kernel.anchor_address = event->offset;
    return !event->build_id.size || usp_machine_expect_id(machine, kernel_path, event->build_id);
}

static bool map(usp_machine *machine, const usp_event *event) {
    usp_process *process = usp_machine_process(machine, event->pid);
    usp_code_mapping mapping = {
        .range = {event->address, event->address + event->length},
        .offset = event->offset,
        .inode = event->inode,
        .time = event->time,
        .path = usp_intern_text(&machine->texts, (const char *)event->text.data),
        .build_id = hex_of(machine, event->build_id)};
    return process && mapping.path && mapping.build_id &&
           (mapping.range.end <= mapping.range.start || usp_process_map(process, &mapping));
}

static usp_status end_program(usp_process *process, usp_error *error) {
    const usp_sampler_options *sink = &process->machine->sink;
    uint32_t count = usp_interned_count(&process->unnamed);
    const usp_sample_holder *holder = process->machine->holder;
    usp_status status = holder ? holder->release(holder->context, process->pid, error) : USP_OK;
    if (count && !usp_jit_log_read_files(&process->jit_log))
        status = usp_fail_no_memory(error);
    for (uint32_t id = 1; status == USP_OK && id <= count; id++) {
        const usp_query *query = usp_interned_value(&process->unnamed, id);
        const char *name =
            usp_jit_log_name(&process->jit_log, usp_query_address(*query), UINT64_MAX);
        if (name)
            status = sink->on_name(sink->context, process->generated, query->pc, name, error);
    }
    usp_process_clear(process);
    return status;
}

usp_status usp_machine_forget(usp_machine *machine, uint32_t pid, usp_error *error) {
    usp_process *process = usp_machine_process(machine, pid);
    return process ? end_program(process, error) : usp_fail_no_memory(error);
}

static usp_status name_thread(usp_machine *machine, const usp_event *event, usp_error *error) {
    thread *named = live_thread(machine, event->pid, event->tid);
    if (!named || !(named->name = usp_intern_text(&machine->texts, (const char *)event->text.data)))
        return usp_fail_no_memory(error);
    if (event->kind != USP_EVENT_EXEC)
        return USP_OK;
    usp_process *process = usp_machine_process(machine, event->pid);
    process->is_in_exec = true;
    return end_program(process, error);
}

static usp_status start_thread(usp_machine *machine, const usp_event *event, usp_error *error) {
    thread *child = live_thread(machine, event->pid, event->tid);
    const thread *creator = thread_of(machine, event->parent_pid, event->parent_tid);
    const usp_process *parent = usp_machine_process(machine, event->parent_pid);
    if (!child || !creator || !parent)
        return usp_fail_no_memory(error);
    child->name = creator->name;
    /* perf makes up a fork, without a time, for each process that was already running. */
    if (event->pid == event->parent_pid || !event->time)
        return USP_OK;
    usp_process *process = usp_machine_process(machine, event->pid);
    usp_status status = end_program(process, error);
    if (status == USP_OK && !usp_process_inherit(process, parent))
        status = usp_fail_no_memory(error);
    return status;
}

static usp_status end_thread(usp_machine *machine, const usp_event *event, usp_error *error) {
    thread *ended = live_thread(machine, event->pid, event->tid);
    if (!ended)
        return usp_fail_no_memory(error);
    ended->is_alive = false;
    usp_process *process = usp_machine_process(machine, event->pid);
    return --process->thread_count ? USP_OK : end_program(process, error);
}

usp_status usp_machine_hand_over(usp_machine *machine, const usp_sample *sample, usp_error *error) {
    usp_sample mixed = *sample;
    machine->samples += usp_max(sample->count, 1);
    return usp_mix_sample(machine, &mixed)
               ? machine->sink.on_sample(machine->sink.context, &mixed, error)
               : usp_fail_no_memory(error);
}

usp_status usp_machine_deliver(usp_machine *machine, const usp_sample *sample, usp_error *error) {
    const usp_sample_holder *holder = machine->holder;
    bool is_held = false;
    usp_status status = holder ? holder->hold(holder->context, sample, &is_held, error) : USP_OK;
    return status != USP_OK || is_held ? status : usp_machine_hand_over(machine, sample, error);
}

static usp_status take_sample(usp_machine *machine, const usp_event *event, usp_error *error) {
    usp_registers registers;
    usp_sample sample;
    bool has_registers = usp_perf_registers(event, machine->cpu, &registers);
    return usp_machine_walk(machine, event, has_registers ? &registers : NULL, &sample)
               ? usp_machine_deliver(machine, &sample, error)
               : usp_fail_no_memory(error);
}

usp_status usp_machine_apply(usp_machine *machine, const usp_event *event, usp_error *error) {
    enum { MOST_MAPPINGS = 1 << 22, HANDLED_FREELY = 1 << 27, HANDLED_AN_EVENT = 1024 };
    if (machine->mapping_count > MOST_MAPPINGS)
        return usp_fail(error, USP_ERROR_LIMIT,
                        "its processes have over %d mappings of code at once, the limit",
                        MOST_MAPPINGS);
    if (machine->handled > HANDLED_FREELY + HANDLED_AN_EVENT * ++machine->events)
        return usp_fail(error, USP_ERROR_LIMIT,
                        "its processes pass on over %d mappings of code for each record, the limit",
                        HANDLED_AN_EVENT);
    switch (event->kind) {
    case USP_EVENT_SAMPLE:
        return take_sample(machine, event, error);
    case USP_EVENT_MAP:
        return (event->is_kernel ? map_kernel : map)(machine, event) ? USP_OK
                                                                     : usp_fail_no_memory(error);
    case USP_EVENT_NAME:
    case USP_EVENT_EXEC:
        return name_thread(machine, event, error);
    case USP_EVENT_FORK:
        return start_thread(machine, event, error);
    case USP_EVENT_EXIT:
        return end_thread(machine, event, error);
    case USP_EVENT_LOST:
        machine->lost += event->amount;
        return USP_OK;
    default:
        return USP_OK;
    }
}

usp_status usp_machine_finish(usp_machine *machine, usp_status status, usp_error *error) {
    for (uint32_t id = 1; id <= usp_interned_count(&machine->processes); id++) {
        usp_process *process = usp_interned_value(&machine->processes, id);
        if (status == USP_OK)
            status = end_program(process, error);
        usp_process_clear(process);
    }
    for (uint32_t id = 1; id <= usp_interned_count(&machine->binaries); id++)
        usp_module_release(((usp_binary *)usp_interned_value(&machine->binaries, id))->module);
    usp_interner *sets[] = {&machine->texts, &machine->build_ids, &machine->binaries,
                            &machine->processes, &machine->threads};
    for (size_t i = 0; i < USP_COUNT(sets); i++)
        usp_interner_free(sets[i]);
    usp_module_release(machine->kernel_module);
    usp_kernel_free(&machine->kernel);
    usp_free_mixer(machine);
    usp_free(machine->pcs.items);
    usp_free(machine->frame_flags.items);
    usp_free(machine->frames.items);
    return status;
}
