/* Another process as a target. Only registers, stacks and the list of mappings are taken while it
 * is stopped; the rest is read once it runs again. A thread that would notice a stop, because of
 * the system call that it is blocked in, is read where it lies. */
#include "arch/linux_abi.h"
#include "base/sorted.h"
#include "base/text.h"
#include "runtimes/snapshot.h"
#include "targets/linux/blocked.h"
#include "targets/linux/proc.h"
#include "targets/linux/tracer.h"
#include "targets/lost_frame_pointer.h"
#include "targets/runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum { RED_ZONE = 128, LARGEST_STACK = 256 << 20, LARGEST_STACK_IN_HEAP = 1 << 20 };
enum { START_OF_GOROUTINE = 4096 }; /* A walk finds how far such a stack goes on. */

typedef struct {
    uint32_t thread; /* One that was alive: the main thread may have exited. */
    int memory_file;
    usp_snapshot others; /* The stacks that a runtime had switched away from. */
} live_process;

typedef struct {
    usp_target *target;
    usp_trace_request request;
    uint32_t first_threads[2];
    live_process *live;
    usp_file_mappings mappings;
    usp_cpu cpu;
    uint64_t authentication_mask;
    USP_VECTOR(usp_script_stack) scripts; /* By thread, if there is an interpreter. */
    usp_snapshot heap; /* What threads that are stopped together share of an interpreter. */
} capture;

/* The open file stays with this very address space, even if its pid is reused or it execs. */
static size_t read_file(void *context, uint64_t address, void *buffer, size_t size) {
    const live_process *live = context;
    ssize_t done =
        address <= INT64_MAX ? pread(live->memory_file, buffer, size, (off_t)address) : 0;
    return done < 0 ? 0 : (size_t)done;
}

static size_t read_live(void *context, uint64_t address, void *buffer, size_t size) {
    live_process *live = context;
    size_t done = usp_snapshot_read(&live->others, address, buffer, size);
    return done == size
               ? done
               : done + read_file(live, address + done, (uint8_t *)buffer + done, size - done);
}

static void close_live(void *context) {
    usp_snapshot_free(&((live_process *)context)->others);
    close(((live_process *)context)->memory_file);
}

/* process_vm_readv copies once where the file copies twice, but a filter may refuse it. */
static size_t read_stopped(void *context, uint64_t address, void *buffer, size_t size) {
    live_process *live = context;
    struct iovec to = {buffer, size}, from = {(void *)(uintptr_t)address, size};
    ssize_t done = process_vm_readv((pid_t)live->thread, &to, 1, &from, 1, 0);
    return done > 0 ? (size_t)done : read_file(live, address, buffer, size);
}

static bool is_stack(const capture *state, size_t index) {
    const usp_file_mapping *mapping = &state->mappings.items[index];
    bool has_guard = index > 0 && mapping[-1].end == mapping->start && !mapping[-1].is_readable &&
                     mapping[-1].end - mapping[-1].start <= LARGEST_STACK_IN_HEAP;
    return has_guard || strcmp(mapping->path, "[stack]") == 0;
}

/* Copies from `sp` toward the base. False if out of memory. */
static bool copy_stack(capture *state, uint32_t thread, uint64_t sp, usp_region *copy,
                       bool *is_cut) {
    const usp_file_mapping *all = state->mappings.items;
    size_t count = usp_count_up_to(all, state->mappings.count, sizeof *all, sp);
    *copy = (usp_region){0};
    if (!count || sp >= all[count - 1].end)
        return true;
    const usp_file_mapping *mapping = &all[count - 1];
    copy->address = sp - usp_min(sp - mapping->start, RED_ZONE);
    uint64_t whole = mapping->end - copy->address;
    size_t most = is_stack(state, count - 1)                       ? LARGEST_STACK
                  : usp_runtimes_switcher(state->target->runtimes) ? START_OF_GOROUTINE
                                                                   : LARGEST_STACK_IN_HEAP;
    /* A guard that madvise has set is not listed, and stacks that have such guards merge into one
     * mapping. But a thread's local storage lies just above its stack, wherever that is. */
    uint64_t to_storage = usp_tracee_local_storage(thread) - copy->address;
    if (to_storage < usp_min(whole, LARGEST_STACK))
        whole = most = (size_t)to_storage;
    size_t size = usp_clamp(whole, most);
    uint8_t *bytes = usp_arena_alloc(&state->target->arena, size, 1);
    if (!bytes)
        return false;
    copy->bytes = (usp_span){bytes, read_stopped(state->live, copy->address, bytes, size)};
    *is_cut = copy->bytes.size < whole;
    return usp_vector_push(&state->target->regions.held, *copy);
}

/* A handler on an alternate stack interrupted code on another, which must be copied now too. The
 * kernel's signal frame describes the alternate stack, so it can be found without unwinding. */
static uint64_t interrupted_sp(const usp_arch *arch, usp_region stack, uint64_t sp) {
    enum { LARGEST_ALTERNATE_STACK = 1 << 28, LARGEST_SIGNAL_FRAME = 256 << 10 };
    const uint32_t known_flags = 0x80000003; /* SS_AUTODISARM, SS_DISABLE and SS_ONSTACK. */
    size_t word = arch->word_size;
    size_t sp_after = arch->linux_abi->uc_stack_to_sp;
    for (size_t at = (size_t)(-stack.address % word); at + sp_after + word <= stack.bytes.size;
         at += word) {
        const uint8_t *uc_stack = stack.bytes.data + at;
        uint64_t start = usp_load_word(uc_stack, arch->word_size);
        uint64_t size = usp_load_word(uc_stack + 2 * word, arch->word_size);
        if (size > LARGEST_ALTERNATE_STACK || sp - start >= size ||
            stack.address + at - start >= size ||
            start + size - (stack.address + at) > LARGEST_SIGNAL_FRAME ||
            (usp_load32(uc_stack + word) & ~known_flags))
            continue;
        uint64_t other = usp_load_word(uc_stack + sp_after, arch->word_size);
        if (other - start >= size && other - stack.address >= stack.bytes.size)
            return other;
    }
    return 0;
}

typedef struct {
    usp_region stack;
    usp_memory rest;
} thread_memory;

/* An interpreter keeps some of its links on the stack, which has just been copied. */
static size_t read_with_stack(void *context, uint64_t address, void *buffer, size_t size) {
    const thread_memory *memory = context;
    if (!size || !usp_span_holds(memory->stack.bytes, address - memory->stack.address, size))
        return usp_memory_read(&memory->rest, address, buffer, size);
    memcpy(buffer, memory->stack.bytes.data + (address - memory->stack.address), size);
    return size;
}

/* For the thread that is added next. */
static bool read_script(capture *state, const usp_thread *thread, bool is_stopped) {
    usp_target *target = state->target;
    usp_runtime *interpreter = usp_runtimes_interpreter(target->runtimes);
    if (!interpreter || thread->registers.cpu != target->info.cpu)
        return true;
    while (state->scripts.count <= target->threads.count)
        if (!usp_vector_push(&state->scripts, (usp_script_stack){0}))
            return false;
    usp_script_stack *script = &state->scripts.items[target->threads.count];
    usp_script_stack_free(script);
    usp_runtime_thread which = {thread->id,
                                usp_tracee_local_storage((uint32_t)thread->id),
                                {thread->registers.value[target->space->arch->sp],
                                 thread->stack_address + thread->stack.size}};
    /* A thread that was spared may have run since the others' pages were taken. */
    usp_snapshot own = {0}, *pages = is_stopped ? &state->heap : &own;
    pages->source = (usp_memory){read_stopped, .context = state->live};
    thread_memory both = {{.address = thread->stack_address, .bytes = thread->stack},
                          usp_snapshot_memory(pages)};
    bool has_memory = usp_read_script_stack_from(
        interpreter, &(usp_memory){read_with_stack, .context = &both}, &which, script);
    usp_snapshot_free(&own);
    return has_memory;
}

static bool copy_stacks(capture *state, usp_thread *thread, bool is_stopped) {
    const usp_arch *arch = usp_arch_for(thread->registers.cpu);
    state->cpu = state->cpu ? state->cpu : arch->cpu;
    uint32_t id = (uint32_t)thread->id;
    uint64_t sp = thread->registers.value[arch->sp];
    usp_region stack, other;
    bool other_is_cut;
    if (!copy_stack(state, id, sp, &stack, &thread->stack_is_cut) ||
        !copy_stack(state, id, interrupted_sp(arch, stack, sp), &other, &other_is_cut))
        return false;
    thread->stack = stack.bytes;
    thread->stack_address = stack.address;
    return read_script(state, thread, is_stopped);
}

static bool would_notice(uint32_t id, usp_blocked_thread *blocked) {
    return usp_look_at_blocked(id, blocked) && !usp_can_stop_unnoticed(blocked) &&
           usp_proc_state(id).activity == 'S';
}

static bool spares(uint32_t id) {
    usp_blocked_thread blocked;
    return would_notice(id, &blocked);
}

/* Stops the thread instead if it has woken. False if out of memory. */
static bool capture_spared(capture *state, usp_tracee *tracee, usp_thread *thread) {
    enum { MOST_ATTEMPTS = 4 };
    size_t held = state->target->regions.held.count;
    usp_blocked_thread blocked;
    for (int i = 0; i < MOST_ATTEMPTS && would_notice((uint32_t)tracee->id, &blocked); i++) {
        thread->registers = blocked.registers;
        if (!copy_stacks(state, thread, false))
            return false;
        if (usp_is_still_blocked(&blocked))
            return true;
        state->target->regions.held.count = held;
    }
    *thread = (usp_thread){.id = tracee->id};
    usp_tracee_stop(&state->request, tracee);
    usp_snapshot_free(&state->heap); /* It has run since. */
    return true;
}

static bool capture_thread(capture *state, usp_tracee *tracee) {
    usp_thread thread = {.id = tracee->id};
    if (tracee->is_spared && !capture_spared(state, tracee, &thread))
        return false;
    if (tracee->is_spared)
        return usp_target_add_thread(state->target, &thread);
    if (!tracee->is_stopped && !tracee->has_exited)
        thread.problem = "it did not stop in time; it may be in uninterruptible sleep";
    else if (!usp_tracee_registers((uint32_t)tracee->id, &thread.registers))
        thread.problem = "it exited, or runs as a CPU that is not supported";
    else if (!copy_stacks(state, &thread, true))
        return false;
    if (!state->authentication_mask)
        state->authentication_mask = usp_tracee_authentication_mask((uint32_t)tracee->id);
    return usp_target_add_thread(state->target, &thread);
}

static bool walk_all(usp_target *target, uint32_t flags) {
    usp_native_stack native = {0};
    bool has_memory = true;
    for (uint32_t i = 0; has_memory && i < target->threads.count; i++) {
        usp_registers registers;
        usp_walk_options options = {.size = sizeof options};
        if (usp_target_thread_start(target, i, &registers, &options) != USP_OK)
            continue;
        options.flags = flags | USP_WALK_NO_SCAN | (options.flags & USP_WALK_WHOLE_STACK);
        has_memory = usp_walk_native(target->space, &registers, &options, &native);
    }
    usp_free(native.frames.items);
    return has_memory;
}

/* Walks that open nothing have the snapshot take the pages of the stacks that they cross to. */
static bool capture_other_stacks(capture *state) {
    usp_target *target = state->target;
    usp_memory memory = {read_stopped, .context = state->live};
    usp_regions_seal(&target->regions);
    for (size_t i = 0; i < target->threads.count; i++)
        target->threads.items[i].stack_is_cut = false;
    state->live->others.source = memory;
    bool has_memory = walk_all(target, 0);
    state->live->others.source = (usp_memory){0};
    return has_memory && usp_target_add_goroutines(target, &memory);
}

static usp_status capture_threads(void *context, usp_tracee *threads, size_t count,
                                  usp_error *error) {
    capture *state = context;
    size_t stopped = 0;
    while (stopped < count && !threads[stopped].is_stopped && !threads[stopped].is_spared)
        stopped++;
    if (stopped == count)
        return usp_fail(error, USP_ERROR_TIMEOUT,
                        "no thread stopped in time; it may be in uninterruptible sleep");
    live_process *live = state->live;
    live->thread = (uint32_t)threads[stopped].id;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/mem", live->thread);
    if (!state->target->read_live)
        live->memory_file = open(path, O_RDONLY | O_CLOEXEC);
    if (live->memory_file < 0)
        return usp_fail_errno(error, errno, path);
    state->target->read_live = read_live;
    state->target->close_live = close_live;
    state->target->live_context = live;

    int problem = usp_proc_mappings(live->thread, &state->target->arena, &state->mappings);
    if (problem)
        return usp_fail_errno(error, problem, "its mappings");
    for (size_t i = 0; i < count; i++)
        if (!capture_thread(state, &threads[i]))
            return usp_fail_no_memory(error);
    if (usp_runtimes_switcher(state->target->runtimes) && !capture_other_stacks(state))
        return usp_fail_no_memory(error);
    return state->cpu ? USP_OK
                      : usp_fail(error, USP_ERROR_UNSUPPORTED,
                                 "it exited, or runs as a CPU that is not supported");
}

static bool describe_memory(capture *state) {
    usp_target *target = state->target;
    for (size_t i = 0; i < state->mappings.count; i++) {
        const usp_file_mapping *file = &state->mappings.items[i];
        usp_mapping mapping = {file->start, file->end - file->start,
                               file->protection == USP_PROTECTION_EXECUTABLE};
        if (!usp_vector_push(&target->regions.mappings, mapping))
            return false;
    }
    target->regions.lists_every_mapping = true;
    usp_regions_seal(&target->regions);
    if (!usp_target_add_elf_modules(target, state->mappings.items, state->mappings.count))
        return false;
    for (size_t i = 0; i < state->mappings.count; i++) {
        const usp_file_mapping *file = &state->mappings.items[i];
        if (file->module)
            file->module->mapped_path =
                usp_proc_mapped_path(state->live->thread, file, &file->module->arena);
    }
    return true;
}

static void recover_frame_pointers(usp_target *target) {
    uint64_t fp = USP_BIT(usp_arch_for(target->info.cpu)->fp);
    for (uint32_t i = 0; i < target->threads.count; i++) {
        usp_thread *thread = &target->threads.items[i];
        usp_registers registers;
        usp_walk_options options = {.size = sizeof options};
        if (!(thread->registers.known & fp) && !(thread->details.flags & USP_THREAD_IS_GOROUTINE) &&
            usp_target_thread_start(target, i, &registers, &options) == USP_OK)
            usp_recover_frame_pointer(target->space, &thread->registers, &options);
    }
}

/* Only for a module that has its file, since its names then need nothing more of the target. */
static void announce_frame(usp_target *target, usp_query frame) {
    uint64_t address = usp_query_address(frame);
    usp_module *module = usp_space_module_at(target->space, address);
    const usp_image_file *file = module ? usp_module_load_part(module, USP_FILE_IMAGE) : NULL;
    if (file && file->file.bytes.size)
        target->options.on_likely_frame(target->options.frame_context, module, address);
    usp_module_release(module);
}

/* Of the first stop's threads. The walks load what the final ones would have to. */
static void announce_frames(usp_target *target) {
    enum { MOST_FRAMES = 256 };
    for (uint32_t i = 0; target->options.on_likely_frame && i < target->threads.count; i++) {
        usp_registers registers;
        usp_walk_options options = {.size = sizeof options};
        usp_cursor cursor;
        if (usp_target_thread_start(target, i, &registers, &options) != USP_OK)
            continue;
        options.flags |= USP_WALK_NO_SCAN;
        bool has_frame = usp_cursor_init(&cursor, target->space, &registers, &options) == USP_OK;
        for (int count = 0; has_frame && count < MOST_FRAMES; count++) {
            usp_frame frame;
            usp_cursor_frame(&cursor, &frame);
            announce_frame(target, (usp_query){frame.pc, frame.flags & USP_FRAME_AFTER_CALL});
            has_frame = usp_cursor_step(&cursor) == USP_STOP_NONE;
        }
    }
}

/* Runtimes are known only from the modules. For one that keeps frames in its heap, the process is
 * stopped once more, and all of its stacks are taken anew with those. */
static usp_status capture_with_runtimes(capture *state, usp_error *error) {
    usp_target *target = state->target;
    if (state->request.threads) /* Most of the work is still to come. */
        announce_frames(target);
    if (!usp_target_find_runtimes(target))
        return usp_fail_no_memory(error);
    const usp_runtime *interpreter = usp_runtimes_interpreter(target->runtimes);
    bool switches = usp_runtimes_switcher(target->runtimes);
    if (!switches && !usp_target_add_goroutines(target, NULL))
        return usp_fail_no_memory(error);
    if (!switches && (!interpreter || interpreter->problem) && !state->request.threads)
        return USP_OK;
    if (switches && !walk_all(target, USP_WALK_MAY_BLOCK))
        return usp_fail_no_memory(error);
    target->threads.count = target->regions.held.count = state->mappings.count = 0;
    state->request.threads = NULL;
    usp_status status = usp_with_process_stopped(&state->request, error);
    target->info.pause_ns += state->request.pause_ns;
    usp_regions_seal(&target->regions);
    return status;
}

static bool add_runtime_frames(capture *state) {
    usp_target *target = state->target;
    const char *perf_map = usp_proc_perf_map(target->info.pid, &target->arena);
    bool has_memory =
        !target->runtimes ||
        usp_target_add_generated(target, state->mappings.items, state->mappings.count, perf_map);
    recover_frame_pointers(target);
    for (uint32_t i = 0; has_memory && i < usp_min(state->scripts.count, target->threads.count);
         i++)
        has_memory = usp_target_keep_script(target, i, &state->scripts.items[i]);
    return has_memory;
}

static bool seems_interpreted(const capture *state) {
    char link[32], program[256];
    (void)snprintf(link, sizeof link, "/proc/%" PRIu32 "/exe", state->request.pid);
    ssize_t size = readlink(link, program, sizeof program - 1);
    program[size < 0 ? 0 : size] = 0;
    return !(state->target->options.flags & USP_TARGET_NATIVE_ONLY) &&
           usp_is_interpreter_name(usp_path_name(program));
}

/* Where a second stop is to be expected, the first and the last thread tell enough at the first. */
static usp_status stop_first(capture *state, usp_error *error) {
    usp_trace_request *request = &state->request;
    usp_thread_ids ids = {0};
    if (seems_interpreted(state) && usp_proc_threads(request->pid, &ids) == 0 && ids.count) {
        state->first_threads[0] = ids.items[0];
        state->first_threads[1] = ids.items[ids.count - 1];
        request->threads = state->first_threads;
        request->thread_count = usp_clamp(ids.count, USP_COUNT(state->first_threads));
    }
    usp_free(ids.items);
    usp_status status = usp_with_process_stopped(request, error);
    if (!request->threads || (status != USP_ERROR_NOT_FOUND && status != USP_ERROR_TIMEOUT))
        return status;
    request->threads = NULL;
    return usp_with_process_stopped(request, error);
}

static usp_status capture_process(capture *state, uint32_t pid, usp_error *error) {
    enum { DEFAULT_TIMEOUT_MS = 1000 };
    usp_target *target = state->target;
    state->live = usp_arena_alloc(&target->arena, 1, sizeof *state->live);
    if (!state->live)
        return usp_fail_no_memory(error);
    uint32_t timeout = target->options.timeout_ms;
    state->request = (usp_trace_request){pid, timeout ? timeout : DEFAULT_TIMEOUT_MS,
                                         capture_threads, .context = state, .spares = spares};
    usp_status status = stop_first(state, error);
    if (status == USP_OK)
        status =
            usp_target_start(target, state->cpu, USP_OS_LINUX, state->authentication_mask, error);
    if (status != USP_OK)
        return status;
    target->info.pid = pid;
    target->info.pause_ns = state->request.pause_ns;
    status =
        describe_memory(state) ? capture_with_runtimes(state, error) : usp_fail_no_memory(error);
    if (status != USP_OK)
        return status;
    for (size_t i = 0; i < target->threads.count; i++) {
        usp_thread *thread = &target->threads.items[i];
        if (!thread->name)
            thread->name = usp_proc_thread_name(pid, (uint32_t)thread->id, &target->arena);
    }
    return add_runtime_frames(state) ? USP_OK : usp_fail_no_memory(error);
}

usp_status usp_target_open_process(uint32_t pid, const usp_target_options *options,
                                   usp_target **result, usp_error *error) {
    capture state = {0};
    usp_status status = usp_target_create(options, &state.target, error);
    if (status == USP_OK)
        status = capture_process(&state, pid, error);
    usp_free(state.mappings.items);
    usp_snapshot_free(&state.heap);
    for (size_t i = 0; i < state.scripts.count; i++)
        usp_script_stack_free(&state.scripts.items[i]);
    usp_free(state.scripts.items);
    char subject[32];
    (void)snprintf(subject, sizeof subject, "process %" PRIu32, pid);
    return usp_target_finish(state.target, status, subject, result, error);
}
