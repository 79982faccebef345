/* Sampling on Windows. Each thread is suspended while its registers and stack are copied, and then
 * walked in a snapshot of its process, which is taken anew when a walk finds it out of date. */
#include "targets/sampler.h"

#include "base/text.h"
#include "targets/target.h"
#include "targets/windows/activity.h"
#include "targets/windows/memory.h"
#include "targets/windows/timer.h"

#include <tlhelp32.h>

typedef struct {
    HANDLE handle; /* Holding it keeps the id from being used again. */
    uint32_t id;
    usp_cpu_account account;
    usp_cpu_time used;  /* At the last look. */
    uint64_t active_ns; /* When that last grew. */
    bool is_listed;
} followed_thread;

typedef struct {
    HANDLE handle;
    uint32_t pid;
    char name[MAX_PATH];
    usp_target *snapshot;
    uint64_t snapshot_ns;
    USP_VECTOR(followed_thread) threads;
} followed_process;

typedef struct {
    usp_sampler *common;
    USP_VECTOR(followed_process) family; /* The first is the one that was asked for. */
    uint64_t listed_ns;
    bool
        is_joining; /* The first listing of a running process, whose CPU time so far is not ours. */
    uint64_t earlier_cpu_ns, exited_cpu_ns;
    USP_VECTOR(uint8_t) stack;
    USP_VECTOR(uint64_t) pcs;
    USP_VECTOR(usp_sample_frame) frames;
} sampler_state;

static uint64_t ns_of(FILETIME time) {
    return 100 * ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

static usp_cpu_time cpu_time_of(HANDLE thread) {
    FILETIME created, exited, kernel, user;
    if (!GetThreadTimes(thread, &created, &exited, &kernel, &user))
        return (usp_cpu_time){0};
    return (usp_cpu_time){ns_of(kernel) + ns_of(user), ns_of(kernel)};
}

static uint64_t total_time_of(HANDLE process) {
    FILETIME created, exited, kernel, user;
    return GetProcessTimes(process, &created, &exited, &kernel, &user) ? ns_of(kernel) + ns_of(user)
                                                                       : 0;
}

static uint64_t start_time_of(HANDLE process) {
    FILETIME created, exited, kernel, user;
    return GetProcessTimes(process, &created, &exited, &kernel, &user) ? ns_of(created) : 0;
}

static HANDLE open_process(uint32_t pid) {
    return OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE, FALSE, pid);
}

static void close_process(followed_process *process) {
    for (size_t i = 0; i < process->threads.count; i++)
        CloseHandle(process->threads.items[i].handle);
    usp_free(process->threads.items);
    usp_target_close(process->snapshot);
    CloseHandle(process->handle);
}

static followed_process *find_process(const sampler_state *state, uint32_t pid) {
    for (size_t i = 0; i < state->family.count; i++)
        if (state->family.items[i].pid == pid)
            return &state->family.items[i];
    return NULL;
}

/* A parent's id may be that of a process long gone, so a child must also be the younger. */
static bool note_process(sampler_state *state, const PROCESSENTRY32W *entry) {
    if (!usp_vector_reserve(&state->family, 1))
        return false;
    followed_process *known = find_process(state, entry->th32ProcessID);
    const followed_process *parent = find_process(state, entry->th32ParentProcessID);
    if (!known && parent && entry->th32ProcessID != GetCurrentProcessId()) {
        followed_process child = {open_process(entry->th32ProcessID), .pid = entry->th32ProcessID};
        if (child.handle && start_time_of(child.handle) >= start_time_of(parent->handle))
            *(known = &state->family.items[state->family.count++]) = child;
        else if (child.handle)
            CloseHandle(child.handle);
    }
    if (known && !*known->name)
        WideCharToMultiByte(CP_UTF8, 0, entry->szExeFile, -1, known->name, sizeof known->name - 1,
                            NULL, NULL);
    return true;
}

static bool note_thread(const sampler_state *state, followed_process *process, uint32_t id) {
    for (size_t i = 0; i < process->threads.count; i++)
        if (process->threads.items[i].id == id)
            return process->threads.items[i].is_listed = true;
    if (!usp_vector_reserve(&process->threads, 1))
        return false;
    HANDLE handle = OpenThread(
        THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION, FALSE, id);
    if (!handle)
        return true;
    usp_cpu_time earlier = state->is_joining ? cpu_time_of(handle) : (usp_cpu_time){0};
    process->threads.items[process->threads.count++] = (followed_thread){
        handle, id, .account.charged = earlier, .used = earlier, .is_listed = true};
    return true;
}

static void drop_unlisted_threads(followed_process *process) {
    for (size_t i = process->threads.count; i-- > 0;) {
        followed_thread *thread = &process->threads.items[i];
        if (!thread->is_listed) {
            CloseHandle(thread->handle);
            *thread = process->threads.items[--process->threads.count];
        }
        thread->is_listed = false;
    }
}

static uint64_t family_time(const sampler_state *state) {
    uint64_t ns = state->exited_cpu_ns;
    for (size_t i = 0; i < state->family.count; i++)
        ns += total_time_of(state->family.items[i].handle);
    return ns;
}

/* Listing covers the whole system and is slow, so it is done less often than sampling. */
static bool list_family(sampler_state *state) {
    if (usp_now_ns() - state->listed_ns < USP_TICK_NS)
        return true;
    state->listed_ns = usp_now_ns();
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS | TH32CS_SNAPTHREAD, 0);
    if (list == INVALID_HANDLE_VALUE)
        return true;
    bool has_memory = true;
    PROCESSENTRY32W process = {.dwSize = sizeof process};
    for (BOOL more = Process32FirstW(list, &process); more && has_memory;
         more = Process32NextW(list, &process))
        has_memory = note_process(state, &process);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    for (BOOL more = Thread32First(list, &thread); more && has_memory;
         more = Thread32Next(list, &thread)) {
        followed_process *owner = find_process(state, thread.th32OwnerProcessID);
        has_memory = !owner || note_thread(state, owner, thread.th32ThreadID);
    }
    CloseHandle(list);
    for (size_t i = state->family.count; i-- > 0;) {
        followed_process *each = &state->family.items[i];
        drop_unlisted_threads(each);
        if (i && WaitForSingleObject(each->handle, 0) == WAIT_OBJECT_0) {
            state->exited_cpu_ns += total_time_of(each->handle);
            close_process(each);
            *each = state->family.items[--state->family.count];
        }
    }
    if (state->is_joining)
        state->earlier_cpu_ns = family_time(state);
    state->is_joining = false;
    return has_memory;
}

/* Keeps the last one if the process cannot be read now. */
static usp_status take_snapshot(const sampler_state *state, followed_process *process) {
    const usp_sampler_options *given = &state->common->options;
    usp_target_options options = {.size = sizeof options,
                                  .provider = given->provider,
                                  .provider_context = given->provider_context};
    usp_target *target;
    usp_status status =
        usp_target_open_process(process->pid, &options, &target, state->common->error);
    process->snapshot_ns = usp_now_ns();
    if (status == USP_OK) {
        usp_target_close(process->snapshot);
        process->snapshot = target;
    }
    return status;
}

static bool copy_thread(sampler_state *state, const followed_process *process, HANDLE thread,
                        usp_registers *registers, usp_walk_options *options) {
    usp_cpu cpu = process->snapshot->info.cpu;
    if (SuspendThread(thread) == (DWORD)-1)
        return false;
    MEMORY_BASIC_INFORMATION region;
    bool is_copied = usp_windows_thread_registers(thread, cpu, registers);
    uint64_t sp = is_copied ? registers->value[usp_arch_for(cpu)->sp] : 0;
    is_copied = is_copied && usp_windows_region(process->handle, sp, &region);
    uint64_t whole = is_copied ? usp_region_end(&region) - sp : 0;
    size_t size = usp_clamp(whole, state->common->stack_bytes);
    if ((is_copied = is_copied && usp_vector_reserve(&state->stack, size)))
        size = usp_windows_read(process->handle, sp, state->stack.items, size);
    ResumeThread(thread);
    *options = (usp_walk_options){sizeof *options,
                                  USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN |
                                      (size == whole ? USP_WALK_WHOLE_STACK : 0),
                                  state->stack.items, sp, .stack_size = size};
    return is_copied;
}

/* False if the stack runs through code that the snapshot may not know. */
static bool walk(sampler_state *state, usp_space *space, const usp_registers *registers,
                 const usp_walk_options *options, usp_sample *sample) {
    usp_stop stop;
    size_t capacity = usp_clamp(state->pcs.capacity, state->frames.capacity);
    sample->frame_count = usp_walk(space, registers, options, state->pcs.items, capacity, &stop);
    sample->frames = state->frames.items;
    sample->stop = stop.reason;
    usp_locate_frames(space, state->pcs.items, sample->frame_count, 0, state->frames.items);
    for (size_t i = 0; i < sample->frame_count; i++)
        if (!sample->frames[i].module)
            return false;
    return stop.reason == USP_STOP_COMPLETE || stop.reason == USP_STOP_STACK_COPY_ENDED;
}

/* Whether a thread that is active has used CPU time that no sample stands for. */
static bool is_due(usp_sampler *common, followed_thread *thread) {
    usp_cpu_time used = cpu_time_of(thread->handle);
    if (used.total_ns > thread->used.total_ns) {
        thread->active_ns = usp_now_ns();
        thread->used = used;
    }
    if (usp_now_ns() - thread->active_ns > USP_NS_PER_SECOND)
        return false;
    common->is_behind |= usp_account_is_behind(&thread->account, thread->used, common->period_ns);
    return usp_account_is_due(&thread->account, thread->used, common->period_ns);
}

/* One DLL can take another's place without any walk failing. */
static bool has_replaced_module(const followed_process *process, const usp_sample *sample) {
    const usp_module *last = NULL;
    for (size_t i = 0; i < sample->frame_count; i++) {
        const usp_module *module = sample->frames[i].module;
        usp_mapped_identity now;
        if (!module || module == last || module->info.format != USP_FORMAT_PE)
            continue;
        last = module;
        if (!usp_windows_identify(process->handle, module->info.base, &now) ||
            strcmp(now.code_id, module->info.code_id) != 0 ||
            strcmp(now.debug_id, module->info.debug_id) != 0)
            return true;
    }
    return false;
}

/* Leaves the sample without frames if the thread is gone, or its modules keep changing. */
static usp_status take_stack(sampler_state *state, followed_process *process, HANDLE thread,
                             usp_sample *sample) {
    enum { FRAMES_WITHOUT_STACK = 64, OLDEST_SNAPSHOT_NS = USP_NS_PER_SECOND };
    for (bool is_first = true;; is_first = false) {
        usp_registers registers;
        usp_walk_options options;
        sample->frame_count = 0;
        if (!copy_thread(state, process, thread, &registers, &options))
            return USP_OK;
        size_t room = (size_t)options.stack_size / sizeof(uint32_t) + FRAMES_WITHOUT_STACK;
        if (!usp_vector_reserve(&state->pcs, room) || !usp_vector_reserve(&state->frames, room))
            return usp_fail_no_memory(state->common->error);
        bool is_known = walk(state, process->snapshot->space, &registers, &options, sample);
        bool is_stale = has_replaced_module(process, sample);
        bool is_old =
            usp_now_ns() - process->snapshot_ns > (is_known ? OLDEST_SNAPSHOT_NS : USP_TICK_NS / 4);
        if (is_stale)
            sample->frame_count = 0;
        if (!is_first || !(is_stale || is_old) || take_snapshot(state, process) != USP_OK)
            return USP_OK;
    }
}

static usp_status sample_thread(sampler_state *state, followed_process *process,
                                followed_thread *thread) {
    usp_sampler *common = state->common;
    usp_sample sample = {
        sizeof sample,           .pid = process->pid, .thread_id = thread->id,
        .time_ns = usp_now_ns(), .count = 1,          .thread_name = process->name};
    bool is_wall = common->options.flags & USP_SAMPLER_WALL;
    if (!is_wall && !is_due(common, thread))
        return USP_OK;
    usp_status status = take_stack(state, process, thread->handle, &sample);
    if (status != USP_OK || !sample.frame_count)
        return status;
    if (!is_wall)
        sample.count =
            usp_account_charge(&thread->account, thread->used, common->period_ns,
                               usp_windows_activity(process->snapshot->space, state->pcs.items[0]));
    if (!sample.count)
        return USP_OK;
    sample.weight = sample.count * common->period_ns;
    common->status.samples += sample.count;
    return common->options.on_sample(common->options.context, &sample, common->error);
}

static usp_status sample_family(sampler_state *state) {
    usp_status status = list_family(state) ? USP_OK : usp_fail_no_memory(state->common->error);
    for (size_t i = 0; status == USP_OK && i < state->family.count; i++) {
        followed_process *process = &state->family.items[i];
        usp_status taken = process->snapshot ? USP_OK : take_snapshot(state, process);
        if (taken != USP_OK && taken != USP_ERROR_NOT_FOUND && !i)
            return taken;
        for (size_t at = 0; taken == USP_OK && status == USP_OK && at < process->threads.count;
             at++)
            status = sample_thread(state, process, &process->threads.items[at]);
    }
    return status;
}

/* Quoted so that the C runtime splits it into the same words. */
static void add_word(usp_text *line, const char *word) {
    const char *quote = *word && !strpbrk(word, " \t\"") ? "" : "\"";
    usp_text_add(line, "%s%s", line->length ? " " : "", quote);
    for (; *word; word++) {
        char after_slashes = word[strspn(word, "\\")];
        bool is_escaped = *quote && (after_slashes == '"' || !after_slashes);
        usp_text_add(line, "%s%c", is_escaped ? "\\" : "", *word);
    }
    usp_text_add(line, "%s", quote);
}

static usp_status start_command(usp_sampler *sampler, HANDLE *handle) {
    enum { LONGEST_LINE = 3 * 32768 };
    char *buffer = usp_alloc(LONGEST_LINE, 1);
    if (!buffer)
        return usp_fail_no_memory(sampler->error);
    usp_text line = usp_text_in(buffer, LONGEST_LINE);
    for (const char *const *word = sampler->options.command; *word; word++)
        add_word(&line, *word);
    wchar_t *wide = usp_widen(buffer);
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION started;
    bool is_started =
        wide && CreateProcessW(NULL, wide, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started);
    DWORD code = GetLastError();
    usp_free(wide);
    usp_free(buffer);
    if (!is_started)
        return usp_fail_windows(sampler->error, code, sampler->options.command[0]);
    CloseHandle(started.hThread);
    sampler->status.pid = started.dwProcessId;
    *handle = started.hProcess;
    return USP_OK;
}

static usp_status follow(sampler_state *state, HANDLE process) {
    usp_sampler *common = state->common;
    usp_status status = USP_OK;
    usp_timer timer = usp_timer_open();
    state->is_joining = !common->options.command;
    usp_sampler_start(common, USP_SAMPLER_SUSPEND);
    /* Outside --wall a missed tick loses nothing: the next sample stands for the time since. */
    for (uint64_t last_round = 0; status == USP_OK && usp_sampler_tick(common);) {
        uint64_t delay = usp_sampler_delay(common, last_round), before = common->status.samples;
        if (!usp_timer_wait(&timer, process, delay)) {
            DWORD code = 0;
            common->status.has_exited =
                common->options.command && GetExitCodeProcess(process, &code);
            common->status.exit_status = (int32_t)code;
            break;
        }
        if (delay)
            continue;
        status = sample_family(state);
        last_round = common->options.flags & USP_SAMPLER_WALL ? common->status.samples - before : 0;
    }
    usp_timer_close(&timer);
    if (!(common->options.flags & USP_SAMPLER_WALL) && !state->is_joining)
        usp_sampler_note_time(common, usp_max(family_time(state), state->earlier_cpu_ns) -
                                          state->earlier_cpu_ns);
    return status;
}

usp_status usp_host_sample(usp_sampler *common) {
    sampler_state state = {.common = common};
    HANDLE process = NULL;
    if (common->options.method == USP_SAMPLER_PERF)
        return usp_fail(common->error, USP_ERROR_UNSUPPORTED, "Windows has no perf events");
    if (common->options.method == USP_SAMPLER_HEAP ||
        (common->options.flags & USP_SAMPLER_CHILDREN))
        return usp_fail(common->error, USP_ERROR_UNSUPPORTED,
                        "only on Linux can the heap be recorded, or children be waited for");
    if (!usp_vector_reserve(&state.family, 1))
        return usp_fail_no_memory(common->error);
    usp_status status = USP_OK;
    if (common->options.command)
        status = start_command(common, &process);
    else if (!(process = open_process(common->options.pid)))
        status = GetLastError() == ERROR_INVALID_PARAMETER
                     ? usp_fail(common->error, USP_ERROR_NOT_FOUND, "there is no process %u",
                                common->options.pid)
                     : usp_fail_windows(common->error, GetLastError(), "opening the process");
    if (status == USP_OK) {
        state.family.items[state.family.count++] =
            (followed_process){process, .pid = common->status.pid};
        status = follow(&state, process);
    }
    for (size_t i = 0; i < state.family.count; i++)
        close_process(&state.family.items[i]);
    usp_free(state.family.items);
    usp_free(state.stack.items);
    usp_free(state.pcs.items);
    usp_free(state.frames.items);
    return status;
}
