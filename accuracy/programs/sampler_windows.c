/* A DLL that samples the thread that loads it, into the file that SAMPLES names. The true frames
 * come from RtlVirtualUnwind. Another thread does the work, so nothing is left on the sampled
 * stack for a scan to find. */
#include "sample.h"

#include <string.h>
#include <windows.h>

#include <psapi.h>

/* Sleep counts in milliseconds, which would give a short run too few samples. */
LONG NTAPI NtDelayExecution(BOOLEAN is_alertable, const LARGE_INTEGER *interval);

enum { SP = 15, PC, INTERVAL_NS = 200000 };

static sample current;
static HANDLE target, output;
static uintptr_t stack_end, thread_entry;

static void copy_registers(uint64_t *out, const CONTEXT *c) {
    const uint64_t values[] = {c->Rax, c->Rcx, c->Rdx, c->Rbx, c->Rbp, c->Rsi, c->Rdi, c->R8, c->R9,
                               c->R10, c->R11, c->R12, c->R13, c->R14, c->R15, c->Rsp, c->Rip};
    memcpy(out, values, sizeof values);
}

static bool walk_to_entry(CONTEXT *context) {
    uint64_t *count = &current.header.frame_count;
    while (*count < MAX_FRAMES && context->Rsp < stack_end) {
        current.frames[(*count)++] = context->Rip;
        DWORD64 base, frame;
        void *handler_data;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context->Rip, &base, NULL);
        if (function && base + function->BeginAddress == thread_entry)
            return true;
        if (function) {
            RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context->Rip, function, context,
                             &handler_data, &frame, NULL);
        } else if (*count == 1) { /* Only a leaf may have no entry. */
            context->Rip = *(const DWORD64 *)context->Rsp;
            context->Rsp += sizeof context->Rip;
        } else {
            break;
        }
    }
    return false;
}

/* These calls read the loader's list without its lock, which the stopped thread may hold. */
static void list_modules(void) {
    HANDLE self = GetCurrentProcess();
    HMODULE handles[MAX_MODULES];
    DWORD size = 0;
    EnumProcessModules(self, handles, sizeof handles, &size);
    for (size_t i = 0; i < size / sizeof *handles && i < MAX_MODULES; i++) {
        MODULEINFO info;
        if (!GetModuleInformation(self, handles[i], &info, sizeof info))
            continue;
        sample_module *module = &current.modules[current.header.module_count++];
        *module = (sample_module){.base = (uintptr_t)info.lpBaseOfDll, .size = info.SizeOfImage};
        GetModuleBaseNameA(self, handles[i], module->name, sizeof module->name - 1);
    }
}

static void put(const void *data, size_t size) {
    DWORD written;
    if (!WriteFile(output, data, (DWORD)size, &written, NULL))
        TerminateProcess(GetCurrentProcess(), 1);
}

static void take_sample(void) {
    sample_header *header = &current.header;
    CONTEXT context = {.ContextFlags = CONTEXT_FULL}; /* NOLINT(misc-redundant-expression) */
    if (!GetThreadContext(target, &context) || !is_first_visit(context.Rip))
        return;
    *header = (sample_header){.stack_size = stack_end - context.Rsp};
    copy_registers(header->registers, &context);
    if (!walk_to_entry(&context))
        return;
    list_modules();
    put(header, sizeof *header);
    put(current.frames, header->frame_count * sizeof *current.frames);
    put(current.modules, header->module_count * sizeof *current.modules);
    put((const void *)header->registers[SP], header->stack_size);
}

static DWORD WINAPI sample_until_exit(void *unused) {
    (void)unused;
    CreateMutexA(NULL, TRUE, "sampling"); /* Tells preload_windows.c when this thread is gone. */
    while (SuspendThread(target) != (DWORD)-1) {
        take_sample();
        ResumeThread(target);
        NtDelayExecution(FALSE, &(LARGE_INTEGER){.QuadPart = -INTERVAL_NS / 100});
    }
    return 0;
}

BOOL WINAPI DllMain(HINSTANCE instance, DWORD reason, void *reserved) {
    (void)instance, (void)reserved;
    if (reason != DLL_PROCESS_ATTACH)
        return TRUE;
    ULONG_PTR stack_start;
    GetCurrentThreadStackLimits(&stack_start, &stack_end);
    thread_entry = (uintptr_t)GetProcAddress(GetModuleHandleA("ntdll"), "RtlUserThreadStart");
    target = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, FALSE, GetCurrentThreadId());
    output = CreateFileA(getenv("SAMPLES"), GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    return target && output != INVALID_HANDLE_VALUE &&
           CreateThread(NULL, 0, sample_until_exit, NULL, 0, NULL);
}
