/* Another Windows process as a target. It is stopped only while registers and stacks are copied. */
#include "targets/function_table.h"
#include "targets/target.h"
#include "targets/windows/generated.h"

#include "base/text.h"

#include <tlhelp32.h>
#include <unspool/windows.h>

enum { MAX_STACK_COPY = 64 << 20, MAX_TABLE_ENTRIES = 1 << 20 };

static void close_process(void *process) {
    CloseHandle(process);
}

static usp_status open_process(usp_target *target, uint32_t pid, usp_cpu *cpu, usp_error *error) {
    if (pid == GetCurrentProcessId())
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "a process cannot stop itself; use usp_backtrace_thread");
    HANDLE process = OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, FALSE, pid);
    if (!process && GetLastError() == ERROR_INVALID_PARAMETER)
        return usp_fail(error, USP_ERROR_NOT_FOUND, "no such process");
    if (!process)
        return usp_fail_windows(error, GetLastError(),
                                "cannot be opened; run as its user or as an administrator");
    target->read_live = usp_windows_read;
    target->close_live = close_process;
    target->live_context = process;
    BOOL we_are_wow64 = FALSE, it_is_wow64 = FALSE;
    IsWow64Process(GetCurrentProcess(), &we_are_wow64);
    IsWow64Process(process, &it_is_wow64);
    if (we_are_wow64 && !it_is_wow64)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "a 64-bit process needs the 64-bit build");
    *cpu = it_is_wow64 ? USP_CPU_X86 : USP_HOST_CPU;
    return USP_OK;
}

typedef USP_VECTOR(HANDLE) handle_list;

static const char *name_of(usp_target *target, HANDLE thread) {
    typedef HRESULT(WINAPI * describe_fn)(HANDLE thread, wchar_t * *description);
    describe_fn describe =
        (describe_fn)usp_system_function(L"kernelbase.dll", "GetThreadDescription");
    wchar_t *wide = NULL;
    if (!thread || !describe || FAILED(describe(thread, &wide)))
        return NULL;
    char *narrow = usp_narrow(wide);
    const char *name = usp_arena_string(&target->arena, narrow);
    usp_free(narrow);
    LocalFree(wide);
    return name;
}

/* `handles` gets an item, perhaps NULL, for each thread of the target. */
static usp_status open_threads(usp_target *target, handle_list *handles, usp_error *error) {
    const DWORD access = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION;
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (snapshot == INVALID_HANDLE_VALUE)
        return usp_fail_windows(error, GetLastError(), "its threads cannot be listed");
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    bool has_memory = true;
    for (BOOL more = Thread32First(snapshot, &entry); more && has_memory;
         more = Thread32Next(snapshot, &entry)) {
        if (entry.th32OwnerProcessID != target->info.pid)
            continue;
        has_memory = usp_vector_reserve(handles, 1) && usp_vector_reserve(&target->threads, 1);
        if (!has_memory)
            break;
        HANDLE thread = OpenThread(access, FALSE, entry.th32ThreadID);
        handles->items[handles->count++] = thread;
        target->threads.items[target->threads.count++] =
            (usp_thread){.id = entry.th32ThreadID, .name = name_of(target, thread)};
    }
    CloseHandle(snapshot);
    if (!has_memory)
        return usp_fail_no_memory(error);
    return handles->count ? USP_OK : usp_fail(error, USP_ERROR_NOT_FOUND, "it has exited");
}

bool usp_windows_thread_registers(HANDLE thread, usp_cpu cpu, usp_registers *registers) {
    if (cpu != USP_HOST_CPU) {
        WOW64_CONTEXT context = {.ContextFlags = WOW64_CONTEXT_CONTROL | WOW64_CONTEXT_INTEGER};
        return Wow64GetThreadContext(thread, &context) &&
               usp_registers_from_windows_context(cpu, &context, sizeof context, registers) ==
                   USP_OK;
    }
    CONTEXT context = {.ContextFlags = CONTEXT_FULL};
    return GetThreadContext(thread, &context) &&
           usp_registers_from_windows_context(cpu, &context, sizeof context, registers) == USP_OK;
}

/* The committed part of a stack is one region, which ends at its base. */
static void copy_stack(usp_target *target, usp_thread *thread) {
    uint64_t sp = thread->registers.value[usp_arch_for(target->info.cpu)->sp];
    MEMORY_BASIC_INFORMATION region;
    if (!usp_windows_region(target->live_context, sp, &region) || !usp_region_is_readable(&region))
        return;
    size_t size = usp_clamp(usp_region_end(&region) - sp, MAX_STACK_COPY);
    uint8_t *copy = usp_arena_alloc(&target->arena, size, 1);
    if (!copy)
        return;
    thread->stack = (usp_span){copy, usp_windows_read(target->live_context, sp, copy, size)};
    thread->stack_address = sp;
    thread->stack_is_cut = sp + thread->stack.size < usp_region_end(&region);
}

static void copy_threads(usp_target *target, const handle_list *handles) {
    uint64_t start = usp_now_ns();
    usp_thread *threads = target->threads.items;
    for (size_t i = 0; i < handles->count; i++) {
        if (handles->items[i] && SuspendThread(handles->items[i]) == (DWORD)-1) {
            CloseHandle(handles->items[i]);
            handles->items[i] = NULL;
        }
    }
    for (size_t i = 0; i < handles->count; i++) {
        if (!handles->items[i])
            threads[i].problem = "it has exited, or may not be suspended";
        else if (!usp_windows_thread_registers(handles->items[i], target->info.cpu,
                                               &threads[i].registers))
            threads[i].problem = "the system refused its registers";
        else
            copy_stack(target, &threads[i]);
    }
    for (size_t i = 0; i < handles->count; i++)
        if (handles->items[i])
            ResumeThread(handles->items[i]);
    target->info.pause_ns = usp_now_ns() - start;
}

static bool add_module(usp_target *target, HMODULE base) {
    usp_mapped_identity identity;
    if (!usp_windows_identify(target->live_context, (uintptr_t)base, &identity) ||
        identity.info.cpu != target->info.cpu)
        return true;
    char *path = usp_windows_image_path(target->live_context, (uintptr_t)base);
    identity.info.path = path;
    bool is_added = path && usp_target_add_module(target, &identity.info);
    usp_free(path);
    return is_added;
}

/* Images are found in the address space rather than in the loader's list, which a hung or
 * starting process may have left half-made. */
static bool add_mappings(usp_target *target) {
    MEMORY_BASIC_INFORMATION region;
    for (uint64_t at = 0; usp_windows_region(target->live_context, at, &region);
         at = usp_region_end(&region)) {
        if (region.State != MEM_COMMIT)
            continue;
        usp_mapping mapping = {at, region.RegionSize, usp_region_is_executable(&region)};
        bool is_header = region.Type == MEM_IMAGE && region.AllocationBase == region.BaseAddress;
        if (!usp_vector_push(&target->regions.mappings, mapping) ||
            (is_header && !add_module(target, region.BaseAddress)))
            return false;
    }
    target->regions.lists_every_mapping = true;
    usp_regions_seal(&target->regions);
    return true;
}

static bool add_function_table(void *context, const usp_dynamic_table *listed) {
    usp_target *target = context;
    /* A callback runs only in its own process, so its code is left to the other strategies. */
    if (listed->callback)
        return true;
    size_t size =
        usp_clamp(listed->count, MAX_TABLE_ENTRIES) * usp_function_entry_size(USP_HOST_CPU);
    uint8_t *entries = usp_alloc(size, 1);
    if (!entries)
        return false;
    usp_function_table table = {
        {entries, usp_windows_read(target->live_context, listed->entries, entries, size)},
        listed->base,
        false};
    bool is_added =
        usp_target_add_function_table(target, (usp_range){listed->start, listed->end}, &table);
    usp_free(entries);
    return is_added;
}

static bool add_function_tables(usp_target *target) {
    return target->info.cpu != USP_CPU_X86_64 ||
           usp_each_dynamic_table(target->live_context, usp_dynamic_table_list(),
                                  add_function_table, target);
}

static usp_status capture(usp_target *target, uint32_t pid, usp_error *error) {
    usp_cpu cpu = USP_HOST_CPU;
    usp_status status = open_process(target, pid, &cpu, error);
    if (status == USP_OK)
        status = usp_target_start(target, cpu, USP_OS_WINDOWS, 0, error);
    if (status != USP_OK)
        return status;
    target->info.pid = pid;
    handle_list handles = {0};
    status = open_threads(target, &handles, error);
    if (status == USP_OK)
        copy_threads(target, &handles);
    for (size_t i = 0; i < handles.count; i++)
        if (handles.items[i])
            CloseHandle(handles.items[i]);
    usp_free(handles.items);
    if (status == USP_OK && !(add_mappings(target) && add_function_tables(target)))
        return usp_fail_no_memory(error);
    return status;
}

usp_status usp_target_open_process(uint32_t pid, const usp_target_options *options,
                                   usp_target **target, usp_error *error) {
    usp_target *built;
    usp_status status = usp_target_create(options, &built, error);
    if (status == USP_OK)
        status = capture(built, pid, error);
    char subject[32];
    usp_text text = usp_text_in(subject, sizeof subject);
    usp_text_add(&text, "process %u", pid);
    return usp_target_finish(built, status, subject, target, error);
}
