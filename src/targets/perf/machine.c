/* Threads and processes, as they come and go. */
#include "targets/perf/machine.h"

#include "base/text.h"
#include "targets/perf/deep_stacks.h"
#include "targets/perf/moment.h"

typedef struct {
    const char *name;
    bool is_alive;
    bool is_stale; /* Nothing has asked for it since the last sweep. */
} thread;

typedef uint32_t thread_key[2];

void usp_machine_init(usp_machine *machine) {
    *machine = (usp_machine){.round = 1,
                             .build_ids = {.value_size = sizeof(const char *)},
                             .binaries = {.value_size = sizeof(usp_binary)},
                             .processes = {.value_size = sizeof(usp_process *)},
                             .threads = {.value_size = sizeof(thread)}};
}

usp_process *usp_machine_process(usp_machine *machine, uint32_t pid) {
    usp_process **process = (usp_process **)usp_intern_value(&machine->processes, &pid, sizeof pid);
    if (process && !*process && (*process = usp_alloc(1, sizeof **process))) {
        (*process)->machine = machine;
        (*process)->pid = pid;
    }
    return process ? *process : NULL;
}

static thread *thread_of(usp_machine *machine, uint32_t pid, uint32_t tid) {
    thread *found = usp_intern_value(&machine->threads, (thread_key){pid, tid}, sizeof(thread_key));
    if (found)
        found->is_stale = false;
    return found;
}

static bool is_running(const usp_process *process) {
    return process && (process->thread_count || process->mappings.root);
}

static void free_process(usp_process *process) {
    if (process)
        usp_process_clear(process);
    usp_free(process);
}

static bool copy_entry(usp_interner *to, const usp_interner *from, uint32_t id) {
    void *value = usp_intern_value(to, usp_interned_key(from, id), usp_interned_size(from, id));
    return value && memcpy(value, usp_interned_value(from, id), from->value_size);
}

/* Builds both tables anew without what has exited. A thread is sampled in the kernel for a little
 * after its exit is reported, so it keeps its name until the sweep after. */
static bool sweep(usp_machine *machine) {
    enum { LEAST_BETWEEN = 1024 };
    size_t alive = 0;
    if (machine->threads.entries.count + machine->processes.entries.count < machine->next_sweep)
        return true;
    usp_interner processes = {.value_size = machine->processes.value_size};
    usp_interner threads = {.value_size = machine->threads.value_size};
    bool has_memory = true;
    for (uint32_t id = 1; has_memory && id <= usp_interned_count(&machine->processes); id++)
        has_memory = !is_running(usp_machine_process_at(machine, id)) ||
                     copy_entry(&processes, &machine->processes, id);
    for (uint32_t id = 1; has_memory && id <= usp_interned_count(&machine->threads); id++) {
        thread *old = usp_interned_value(&machine->threads, id);
        bool was_stale = old->is_stale;
        old->is_stale = true;
        old->is_alive &= usp_intern_find(&processes, usp_interned_key(&machine->threads, id),
                                         sizeof(uint32_t)) != 0;
        alive += old->is_alive;
        has_memory = (was_stale && !old->is_alive) || copy_entry(&threads, &machine->threads, id);
    }
    for (uint32_t id = 1; has_memory && id <= usp_interned_count(&machine->processes); id++)
        if (!is_running(usp_machine_process_at(machine, id)))
            free_process(usp_machine_process_at(machine, id));
    usp_interner_free(has_memory ? &machine->processes : &processes);
    usp_interner_free(has_memory ? &machine->threads : &threads);
    if (!has_memory)
        return false;
    machine->processes = processes;
    machine->threads = threads;
    machine->next_sweep =
        threads.entries.count + 2 * processes.entries.count + alive + LEAST_BETWEEN;
    return true;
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
    usp_status status = holder ? holder->release(holder->context, process->pid, 0, error) : USP_OK;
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
    if (!process)
        return usp_fail_no_memory(error);
    process->thread_count = 0;
    return end_program(process, error);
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
    const usp_sample_holder *holder = machine->holder;
    if (!--process->thread_count)
        return end_program(process, error);
    return holder ? holder->release(holder->context, event->pid, event->tid, error) : USP_OK;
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

/* Guarding a deep stack costs the program more than the stop that makes it needless. */
static bool goes_deep(const usp_machine *machine, const usp_sample *sample) {
    const usp_sample_holder *holder = machine->holder;
    return machine->deep_stacks && !(holder && holder->replaces(holder->context, sample));
}

static usp_status take_sample(usp_machine *machine, const usp_event *event, usp_error *error) {
    usp_registers registers;
    usp_sample sample;
    bool has_registers = usp_perf_registers(event, machine->cpu, &registers);
    return usp_machine_walk(machine, event, has_registers ? &registers : NULL, &sample) &&
                   (!has_registers || !goes_deep(machine, &sample) ||
                    usp_continue_stack(machine, event, &registers, &sample))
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
    if (!sweep(machine))
        return usp_fail_no_memory(error);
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
        usp_process *process = usp_machine_process_at(machine, id);
        if (process && status == USP_OK)
            status = end_program(process, error);
        free_process(process);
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
