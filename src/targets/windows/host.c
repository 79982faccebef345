/* This process as an address space. */
#include "targets/self.h"

#include "base/capture_windows.h"
#include "targets/windows/dll_list.h"
#include "targets/windows/generated.h"
#include "targets/windows/libraries.h"
#include "targets/windows/loader.h"

#include <unspool/windows.h>

static uint64_t dynamic_tables;

static usp_range own_stack(void) {
    const NT_TIB *thread = (const NT_TIB *)NtCurrentTeb();
    return (usp_range){(uintptr_t)thread->StackLimit, (uintptr_t)thread->StackBase};
}

/* Below the used part of a thread's stack lie reserved pages and then a guard. */
static bool is_stack(const MEMORY_BASIC_INFORMATION *used) {
    MEMORY_BASIC_INFORMATION below;
    uint64_t at = (uintptr_t)used->AllocationBase;
    for (unsigned i = 0; i < 3 && at < (uintptr_t)used->BaseAddress; i++) {
        if (!usp_windows_region(GetCurrentProcess(), at, &below))
            return false;
        if (below.State == MEM_COMMIT && (below.Protect & PAGE_GUARD))
            return true;
        at = usp_region_end(&below);
    }
    return false;
}

static void open_stack(uint64_t sp, bool is_own_frame, usp_stack *stack) {
    uint64_t end = sp;
    (void)is_own_frame;
    MEMORY_BASIC_INFORMATION region;
    bool is_own = usp_range_holds(own_stack(), sp);
    if (is_own)
        end = own_stack().end;
    else if (usp_windows_region(GetCurrentProcess(), sp, &region) &&
             usp_region_is_readable(&region) && region.Type == MEM_PRIVATE && is_stack(&region))
        end = usp_region_end(&region);
    *stack = (usp_stack){.start = sp,
                         .end = end,
                         .bytes = end > sp ? (const uint8_t *)(uintptr_t)sp : NULL,
                         .is_whole = end > sp,
                         .is_own = is_own};
}

uint64_t usp_host_thread(void) {
    return GetCurrentThreadId() / 4; /* Ids are multiples of 4. */
}

static bool find_generated(usp_query query, uint32_t flags, usp_answer *answer) {
    bool may_lock = flags & (USP_WALK_MAY_BLOCK | USP_WALK_OWN_THREAD);
    return usp_find_generated_rule(dynamic_tables, query, may_lock, answer);
}

static uint64_t loader_state(void) {
    return (uint64_t)usp_dll_list_version() + 1;
}

const usp_host usp_this_host = {.open_stack = open_stack,
                                .find_loaded = usp_windows_find_loaded,
                                .loader_state = loader_state,
                                .find_library = usp_windows_find_library,
                                .finds_new_libraries = true,
                                .refresh = usp_windows_refresh,
                                .find_generated = find_generated};

void usp_host_describe(usp_space_options *options) {
    options->cpu = USP_HOST_CPU;
    options->os = USP_OS_WINDOWS;
    options->read = usp_windows_read;
    options->protection = usp_windows_protection;
    options->memory_context = GetCurrentProcess();
}

usp_status usp_host_start(usp_space *space, usp_error *error) {
    dynamic_tables = usp_dynamic_table_list();
    return usp_follow_loader(space, error);
}

void usp_host_started(void) {
}

void usp_self_context_registers(const void *context, usp_registers *registers) {
    (void)usp_registers_from_windows_context(USP_HOST_CPU, context, sizeof(CONTEXT), registers);
}

usp_host_frame usp_host_context_frame(const void *context) {
    usp_registers registers = {0};
    usp_self_context_registers(context, &registers);
    return (usp_host_frame){
        registers.value[USP_HOST_PC], registers.value[USP_HOST_SP], registers.value[USP_HOST_FP],
        (registers.known >> USP_HOST_PC) & (registers.known >> USP_HOST_FP) & 1};
}

#ifdef _WIN64

USP_NOINLINE void usp_self_registers(usp_registers *registers) {
    CONTEXT context;
    DWORD64 base, frame;
    void *handler_data;
    RtlCaptureContext(&context);
    RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(context.Rip, &base, NULL);
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, entry, &context, &handler_data, &frame,
                     NULL);
    usp_self_context_registers(&context, registers);
    registers->flags = USP_REGISTERS_AFTER_CALL;
    registers->known &=
        usp_arch_x86_64.callee_saved_windows | USP_BIT(USP_X86_64_RSP) | USP_BIT(USP_X86_64_RIP);
}

#else

static void finish_capture(const usp_captured *captured) {
    usp_registers *registers = captured->argument;
    usp_registers_init(registers, USP_CPU_X86);
    registers->flags = USP_REGISTERS_AFTER_CALL;
    usp_registers_set_frame(registers, captured->return_address, (uintptr_t)&captured->argument,
                            captured->ebp);
    usp_registers_set(registers, USP_X86_EBX, captured->ebx);
    usp_registers_set(registers, USP_X86_ESI, captured->esi);
    usp_registers_set(registers, USP_X86_EDI, captured->edi);
}

USP_DEFINE_CAPTURE(void usp_self_registers(usp_registers *registers USP_CAPTURED_PARAMETER),
                   finish_capture)

#endif
