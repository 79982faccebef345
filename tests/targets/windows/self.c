/* Walks of the calling thread: through the system's dispatchers, DLLs that come and go, and
 * generated code. */
#include "check.h"

static void *landmark; /* A return address in main. */
static int walks;

NOINLINE static int walk_here(void) {
    void *pcs[64], *again[64];
    CONTEXT context = {.ContextFlags = CONTEXT_FULL};
    usp_registers registers;
    usp_stop stop;
    size_t count = usp_backtrace(pcs, 64);
    CHECK(count > 2 && pcs[1] == __builtin_return_address(0));
    usp_self_registers(&registers);
    CHECK(usp_registers_to_windows_context(&registers, &context, sizeof context) == USP_OK);
    size_t from_context = usp_backtrace_from(&context, again, 64, &stop);
    check_walk(again, from_context, &stop, landmark);
    CHECK(holds(pcs, count, landmark) && pcs[count - 1] == again[from_context - 1]);
    return ++walks;
}

NOINLINE static void run(void (*test)(void)) {
    int before = walks;
    landmark = __builtin_return_address(0);
    test();
    CHECK(walks > before);
}

static void plainly(void) {
    walk_here();
}

static void in_a_library_loaded_later(void) {
    /* Two builds with different frames take turns at one address. */
    for (int i = 0; i < 4; i++) {
        HMODULE library = LoadLibraryA(i % 2 ? "plugin.dll" : "other.dll");
        CHECK(library);
        ((int (*)(int (*)(void)))(void *)GetProcAddress(library, "plugin_call"))(walk_here);
        FreeLibrary(library);
    }
}

static usp_stack_table *stacks;
static uint32_t last_stack;

NOINLINE static int intern_here(void) {
    void *pcs[64];
    last_stack = usp_stack_table_intern_pointers(stacks, pcs, usp_backtrace(pcs, 64));
    return walk_here();
}

static const char *module_of_caller(uint32_t stack) {
    size_t count;
    usp_sample_frame frames[64];
    const uint64_t *pcs = usp_stack_table_get(stacks, stack, &count);
    usp_locate_frames(usp_self_space(), pcs, count, USP_FRAME_AFTER_CALL, frames);
    usp_module_info info = {.size = sizeof info};
    CHECK(count > 2 && frames[1].module && usp_module_load(frames[1].module, NULL) == USP_OK);
    usp_module_describe(frames[1].module, &info);
    return info.name;
}

/* The two take turns at one address, and the space hears of only some of their loads. */
static void in_libraries_that_are_named_after_their_unloading(void) {
    const char *names[] = {"plugin.dll", "other.dll"};
    uint32_t taken[6];
    CHECK(usp_stack_table_create(NULL, &stacks, NULL) == USP_OK);
    for (int i = 0; i < 6; i++) {
        HMODULE library = LoadLibraryA(names[i % 2]);
        CHECK(i % 3 || usp_self_refresh(NULL) == USP_OK);
        ((int (*)(int (*)(void)))(void *)GetProcAddress(library, "plugin_call"))(intern_here);
        taken[i] = last_stack;
        FreeLibrary(library);
        CHECK(i < 5 || !usp_space_module_at(usp_self_space(), (uintptr_t)library));
    }
    for (int i = 0; i < 6; i++)
        CHECK(strcmp(module_of_caller(taken[i]), names[i % 2]) == 0);
}

static void in_a_library_that_is_then_overwritten(void) {
    char path[MAX_PATH], copy[MAX_PATH + 8];
    CHECK(SearchPathA(NULL, "plugin.dll", NULL, sizeof path, path, NULL));
    snprintf(copy, sizeof copy, "%s.dll", path);
    CHECK(CopyFileA(path, copy, FALSE));
    FILE *file = fopen(copy, "ab"); /* A small file would be read whole, and closed. */
    CHECK(file && fwrite(calloc(1, 1 << 20), 1 << 20, 1, file) && fclose(file) == 0);
    HMODULE library = LoadLibraryA(copy);
    CHECK(library && usp_self_refresh(NULL) == USP_OK);
    ((int (*)(int (*)(void)))(void *)GetProcAddress(library, "plugin_call"))(walk_here);
    FreeLibrary(library);
    CHECK(CopyFileA(path, copy, FALSE) && DeleteFileA(copy));
}

static void with_a_corrupt_context(void) {
    char *pages = VirtualAlloc(NULL, 0x2000, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD);
    usp_registers registers;
    uint64_t pcs[8];
    usp_stop stop;
    usp_self_registers(&registers);
    usp_registers_set_frame(&registers, (uintptr_t)landmark, (uintptr_t)pages, (uintptr_t)pages);
    SetLastError(1234);
    CHECK(usp_walk(usp_self_space(), &registers, NULL, pcs, 8, &stop) == 1);
    CHECK(stop.reason != USP_STOP_COMPLETE && GetLastError() == 1234);
    MEMORY_BASIC_INFORMATION region;
    CHECK(VirtualQuery(pages, &region, sizeof region) && (region.Protect & PAGE_GUARD));
    walks++;
}

#ifdef _WIN64
static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception) {
    walk_here();
    exception->ContextRecord->Rip += 2;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void in_an_exception_handler(void) {
    void *handler = AddVectoredExceptionHandler(1, on_exception);
    __asm__ volatile("ud2");
    RemoveVectoredExceptionHandler(handler);
}

static void WINAPI on_apc(ULONG_PTR unused) {
    (void)unused;
    walk_here();
}

static void in_an_apc(void) {
    QueueUserAPC(on_apc, GetCurrentThread(), 0);
    SleepEx(0, TRUE);
}

static LRESULT WINAPI on_message(HWND window, UINT message, WPARAM first, LPARAM second) {
    void *pcs[64];
    CONTEXT context;
    usp_stop stop;
    RtlCaptureContext(&context);
    size_t count = usp_backtrace_from(&context, pcs, 64, &stop);
    /* Wine 8 links a callback to its caller only on the kernel's side, and leaves this mark where
     * Windows has a machine frame. The walk must then stop, and not claim to be complete. */
    if (stop.reason != USP_STOP_BAD_UNWIND_INFO || stop.address != 0xdeadbabe)
        check_walk(pcs, count, &stop, landmark);
    walks++;
    return DefWindowProcA(window, message, first, second);
}

static void in_a_window_procedure(void) {
    RegisterClassA(&(WNDCLASSA){.lpfnWndProc = on_message, .lpszClassName = "test"});
    DestroyWindow(CreateWindowA("test", "", 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, NULL));
}

typedef struct {
    unsigned char code[32], unwind_info[8];
    RUNTIME_FUNCTION entry;
} generated;

/* push rbp; sub rsp, size; xor ebp, ebp; call rcx; add rsp, size; pop rbp; ret */
static generated *generate(generated *at, unsigned char size) {
    if (!at)
        at = VirtualAlloc(NULL, sizeof *at, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    *at = (generated){
        {0x55, 0x48, 0x83, 0xec, size, 0x31, 0xed, 0xff, 0xd1, 0x48, 0x83, 0xc4, size, 0x5d, 0xc3},
        {1, 5, 2, 0, 5, (unsigned char)((size / 8 - 1) << 4 | 2), 1, 0x50},
        {0, 15, offsetof(generated, unwind_info)}};
    return at;
}

static void call(generated *function) {
    ((int (*)(int (*)(void)))(void *)function->code)(walk_here);
}

static void in_a_function_table(void) {
    generated *function = NULL;
    for (unsigned char size = 32; size <= 64; size += 32) {
        function = generate(function, size);
        CHECK(RtlAddFunctionTable(&function->entry, 1, (DWORD64)function));
        call(function);
        RtlDeleteFunctionTable(&function->entry);
    }
}

static void in_a_growable_table(void) {
    generated *function = generate(NULL, 48);
    void *table;
    CHECK(RtlAddGrowableFunctionTable(&table, &function->entry, 0, 1, (ULONG_PTR)function,
                                      (ULONG_PTR)(function + 1)) == 0);
    RtlGrowFunctionTable(table, 1);
    call(function);
}

static RUNTIME_FUNCTION *find_entry(DWORD64 pc, void *function) {
    (void)pc;
    return &((generated *)function)->entry;
}

static void in_a_callback_table(void) {
    generated *function = generate(NULL, 80);
    CHECK(RtlInstallFunctionTableCallback((DWORD64)function | 3, (DWORD64)function,
                                          sizeof *function, find_entry, function, NULL));
    call(function);
}

static volatile LONG is_spinning;

NOINLINE static int spin(void) {
    for (is_spinning = 1; is_spinning;)
        YieldProcessor();
    return 0;
}

static DWORD WINAPI spin_in(void *function) {
    landmark = __builtin_return_address(0);
    return (DWORD)((int (*)(int (*)(void)))function)(spin) + 1;
}

static void on_another_thread_in_a_callback_table(void) {
    generated *function = generate(NULL, 96);
    CHECK(RtlInstallFunctionTableCallback((DWORD64)function | 3, (DWORD64)function,
                                          sizeof *function, find_entry, function, NULL));
    HANDLE thread = CreateThread(NULL, 0, spin_in, function, 0, NULL);
    while (!is_spinning)
        Sleep(1);
    void *pcs[64];
    usp_stop stop;
    size_t count = usp_backtrace_thread(thread, pcs, 64, &stop);
    check_walk(pcs, count, &stop, landmark);
    is_spinning = 0;
    walks++;
}
#endif

int main(void) {
    CHECK(usp_self_init() == USP_OK);
#define RUN(test) (puts(#test), run(test))
    RUN(plainly);
    RUN(in_a_library_loaded_later);
    RUN(in_libraries_that_are_named_after_their_unloading);
    RUN(in_a_library_that_is_then_overwritten);
    RUN(with_a_corrupt_context);
#ifdef _WIN64
    RUN(in_an_exception_handler);
    RUN(in_an_apc);
    RUN(in_a_window_procedure);
    RUN(in_a_function_table);
    RUN(in_a_growable_table);
    RUN(in_a_callback_table);
    RUN(on_another_thread_in_a_callback_table);
#endif
    return 0;
}
