/* What a 32-bit .NET profiler does: walk a suspended thread's native frames, which have neither
 * tables nor frame pointers, up to generated code, and hand the runtime a CONTEXT for that frame.
 */
#include "check.h"

static volatile LONG is_spinning, sink, allocation_count;

/* The linker sends the library's allocations here. */
void *__real_calloc(size_t count, size_t size), *__real_realloc(void *block, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    allocation_count++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *block, size_t size) {
    allocation_count++;
    return __real_realloc(block, size);
}

NOINLINE static int __stdcall spin(int a, int b, int c) {
    int d = sink, e = sink;
    for (is_spinning = 1; is_spinning;)
        sink = (((sink * a + b) * c + d) * e + a) ^ b;
    return a + b + c;
}

NOINLINE static int native(void) {
    int a = sink, b = sink, c = sink, d = sink;
    return (((spin(a, b, c) + a) * b + c) * d) ^ spin(d, a, b);
}

/* push ebp; mov ebp, esp; mov ebx, 0x11; mov esi, 0x22; mov edi, 0x33; call [ebp+8]; int3 */
static const unsigned char managed[] = {0x55, 0x89, 0xe5, 0xbb, 0x11, 0, 0, 0,    0xbe, 0x22, 0,
                                        0,    0,    0xbf, 0x33, 0,    0, 0, 0xff, 0x55, 8,    0xcc};

int main(void) {
    CHECK(usp_self_init() == USP_OK);
    usp_space *space = usp_self_space();
    char *code = VirtualAlloc(NULL, 4096, MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    memcpy(code, managed, sizeof managed);
    usp_runtime_code range = {.size = sizeof range, .address = (uintptr_t)code, .length = 4096};
    CHECK(usp_space_add_runtime_code(space, &range, NULL) == USP_OK);
    CHECK(usp_space_prepare_module(space, (uintptr_t)native, NULL) == USP_OK);
    HANDLE thread = CreateThread(NULL, 0, (LPTHREAD_START_ROUTINE)(void *)code, native, 0, NULL);
    while (!is_spinning)
        Sleep(1);

    CONTEXT start = {.ContextFlags = CONTEXT_ALL};
    CHECK(SuspendThread(thread) != (DWORD)-1 && GetThreadContext(thread, &start));
    long allocations = allocation_count;
    usp_registers registers;
    usp_cursor cursor;
    usp_frame frame;
    CHECK(usp_registers_from_windows_context(USP_CPU_X86, &start, sizeof start, &registers) == 0);
    CHECK(usp_cursor_init(&cursor, space, &registers, NULL) == USP_OK);
    do {
        CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
        usp_cursor_frame(&cursor, &frame);
        CHECK(frame.trust == USP_TRUST_ANALYSIS);
    } while (frame.pc - range.address >= range.length);
    CONTEXT seed = start, expected = start;
    usp_cursor_registers(&cursor, &registers);
    CHECK(usp_registers_to_windows_context(&registers, &seed, sizeof seed) == USP_OK);
    CHECK(allocations > 0 && allocation_count == allocations);

    expected.Eip = (DWORD)code + sizeof managed - 1;
    expected.Esp = expected.Ebp = (DWORD)frame.sp;
    expected.Ebx = 0x11;
    expected.Esi = 0x22;
    expected.Edi = 0x33;
    CHECK(memcmp(&seed, &expected, sizeof seed) == 0);
    TerminateProcess(GetCurrentProcess(), 0);
}
