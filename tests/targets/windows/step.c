/* Steps through optimised code with the trap flag. At each instruction, every frame of a cursor
 * must equal RtlVirtualUnwind's in every non-volatile register. */
#include "check.h"

enum { TRAP_FLAG = 0x100 };

long long run_frames(void);
void ___chkstk_ms(void);

static volatile int is_stepping;
static unsigned long steps, frames, disputes;

static void system_step(CONTEXT *context) {
    DWORD64 base, frame;
    void *data;
    RUNTIME_FUNCTION *entry = RtlLookupFunctionEntry(context->Rip, &base, NULL);
    if (entry) {
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context->Rip, entry, context, &data, &frame,
                         NULL);
    } else {
        context->Rip = *(DWORD64 *)context->Rsp;
        context->Rsp += 8;
    }
}

static int is_at_jump(const CONTEXT *context) {
    const unsigned char *code = (const unsigned char *)context->Rip;
    code += (*code & 0xf0) == 0x40;
    return *code == 0xe9 || *code == 0xeb || (*code == 0xff && (code[1] & 0x38) == 0x20);
}

/* Wine 8 does not know an epilogue that ends in a jump. There, our answer must be the one that it
 * gives once the jump has been taken. */
static int is_disputed(const CONTEXT *start, const CONTEXT *ours, const CONTEXT *theirs) {
    static CONTEXT claimed;
    static int is_open, was_at_jump;
    if (is_open)
        CHECK(ours->Rip == claimed.Rip && ours->Rsp == claimed.Rsp && ours->Rbx == claimed.Rbx &&
              memcmp(&ours->Rbp, &claimed.Rbp, 3 * sizeof ours->Rbp) == 0 &&
              memcmp(&ours->R12, &claimed.R12, 4 * sizeof ours->R12) == 0);
    int differs = memcmp(ours, theirs, sizeof *ours) != 0;
    if (is_open && was_at_jump == differs)
        printf("at %llx: ours %llx, theirs %llx\n", start->Rip, ours->Rip, theirs->Rip);
    CHECK(!is_open || was_at_jump != differs);
    claimed = *ours;
    was_at_jump = is_at_jump(start);
    disputes += differs;
    return is_open = differs;
}

static void compare(const CONTEXT *start) {
    CONTEXT theirs = *start, ours = *start;
    usp_registers registers;
    usp_cursor cursor;
    usp_stop_reason reason;
    usp_self_context_registers(start, &registers);
    CHECK(usp_cursor_init(&cursor, usp_self_space(), &registers, NULL) == USP_OK);
    for (int depth = 0; (reason = usp_cursor_step(&cursor)) == USP_STOP_NONE; depth++, frames++) {
        system_step(&theirs);
        usp_cursor_registers(&cursor, &registers);
        CHECK(usp_registers_to_windows_context(&registers, &ours, sizeof ours) == USP_OK);
        if (depth == 0 && is_disputed(start, &ours, &theirs))
            theirs = ours;
        CHECK(memcmp(&ours, &theirs, sizeof ours) == 0);
    }
    CHECK(reason == USP_STOP_COMPLETE);
}

static LONG WINAPI on_step(EXCEPTION_POINTERS *exception) {
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP)
        return EXCEPTION_CONTINUE_SEARCH;
    if (is_stepping) {
        /* gcc's stack probe pushes but has no entry, so the system's answer there is wrong. */
        if (exception->ContextRecord->Rip - (DWORD64)___chkstk_ms >= 0x40)
            compare(exception->ContextRecord);
        steps++;
        exception->ContextRecord->EFlags |= TRAP_FLAG;
    }
    return EXCEPTION_CONTINUE_EXECUTION;
}

static int compare_text(const void *a, const void *b) {
    return lstrcmpA(a, b);
}

NOINLINE static void work(void) {
    char words[8][16];
    run_frames();
    for (int i = 0; i < 8; i++)
        _snprintf(words[i], sizeof words[i], "%.2f", 100.0 / (i + 1));
    qsort(words, 8, sizeof words[0], compare_text);
    HeapFree(GetProcessHeap(), 0, HeapAlloc(GetProcessHeap(), 0, 100));
}

static LONG WINAPI on_breakpoint(EXCEPTION_POINTERS *exception) {
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_BREAKPOINT)
        return EXCEPTION_CONTINUE_SEARCH;
    exception->ContextRecord->Rip = (DWORD64)exception->ExceptionRecord->ExceptionAddress + 1;
    exception->ContextRecord->EFlags |= TRAP_FLAG;
    return EXCEPTION_CONTINUE_EXECUTION;
}

int main(void) {
    CHECK(usp_self_init() == USP_OK);
    work(); /* Whatever is set up on first use makes system calls, which cannot be stepped. */
    AddVectoredExceptionHandler(1, on_breakpoint);
    AddVectoredExceptionHandler(1, on_step);
    is_stepping = 1;
    __debugbreak();
    work();
    is_stepping = 0;
    printf("%lu instructions, %lu frames, %lu before a tail jump\n", steps, frames, disputes);
    CHECK(steps > 10000);
    return 0;
}
