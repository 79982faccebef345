/* Reporting an unhandled exception. A thread that was started for this does the work, since the
 * crashed one may have no stack left. That one waits, but not for ever: it may hold a lock that
 * finding the names needs. */
#include "base/os.h"
#include "targets/crash_names.h"
#include "targets/print/crash.h"

#include <io.h>
#include <signal.h>
#include <unspool/self.h>
#include <windows.h>

static usp_crash_options options;
static LPTOP_LEVEL_EXCEPTION_FILTER previous_filter;
static void (*previous_abort)(int number);

static struct {
    usp_mutex lock; /* One thread reports at a time. */
    HANDLE asked, answered;
    DWORD reporter, thread;
    atomic_bool is_serving, is_stuck;
    const EXCEPTION_RECORD *exception; /* NULL for abort. */
    usp_registers registers;
    usp_shown_stack stack;
} report;

static void print_report(void) {
    const EXCEPTION_RECORD *exception = report.exception;
    const char *reason = exception ? usp_windows_exception_name(exception->ExceptionCode) : "abort";
    bool is_access = exception && exception->ExceptionCode == EXCEPTION_ACCESS_VIOLATION;
    uint64_t address = is_access ? exception->ExceptionInformation[1] : 0;
    const char *access =
        is_access ? usp_windows_access_name((uint32_t)exception->ExceptionInformation[0]) : NULL;
    usp_printer out = {.fd = options.fd};
    usp_print_crash(&out, &report.stack, &report.registers, reason ? reason : "unknown exception",
                    access, is_access ? &address : NULL, report.thread);
    if (!(options.flags & USP_CRASH_NO_NAMES) &&
        !usp_print_crash_names(&out, &report.stack, &report.registers))
        usp_print(&out, usp_without_crash_names);
}

static bool is_overflow(const EXCEPTION_RECORD *exception) {
    return exception && exception->ExceptionCode == EXCEPTION_STACK_OVERFLOW;
}

/* Wine ends only the thread that has overflowed, so this one must not keep the process alive. */
static DWORD WINAPI serve(void *unused) {
    (void)unused;
    for (report.is_serving = true; report.is_serving; SetEvent(report.answered)) {
        WaitForSingleObject(report.asked, INFINITE);
        print_report();
        report.is_serving = !is_overflow(report.exception);
    }
    return EXCEPTION_STACK_OVERFLOW; /* The last thread's result is the process's. */
}

/* It could not start once a crash held the heap. Under the loader's lock, it cannot yet. */
static bool start_reporter(void) {
    enum { STACK = 8 << 20, MOST_WAITS = 500 };
    HANDLE thread =
        CreateThread(NULL, STACK, serve, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, &report.reporter);
    for (int waits = 0; thread && !report.is_serving && waits < MOST_WAITS; waits++)
        Sleep(1);
    return thread && CloseHandle(thread);
}

static void ask_for_report(const EXCEPTION_RECORD *exception, const CONTEXT *context) {
    if (GetCurrentThreadId() == report.reporter) {
        report.is_stuck = true;
        SetEvent(report.answered);
        Sleep(INFINITE); /* The first crash is the one to die of. */
    }
    usp_mutex_lock(&report.lock);
    if (!report.is_stuck && (report.is_serving || start_reporter())) {
        report.thread = GetCurrentThreadId();
        report.exception = exception;
        if (context)
            usp_self_context_registers(context, &report.registers);
        else
            usp_self_registers(&report.registers);
        SetEvent(report.asked);
        DWORD patience = (DWORD)usp_min(options.timeout_seconds * UINT64_C(1000), INFINITE);
        if (WaitForSingleObject(report.answered, patience) != WAIT_OBJECT_0)
            report.is_stuck = true;
        if (report.is_stuck)
            usp_print(&(usp_printer){.fd = options.fd}, usp_without_crash_names);
    }
    usp_mutex_unlock(&report.lock);
}

static LONG WINAPI on_unhandled(EXCEPTION_POINTERS *crash) {
    if (!is_overflow(crash->ExceptionRecord))
        ask_for_report(crash->ExceptionRecord, crash->ContextRecord);
    return previous_filter ? previous_filter(crash) : EXCEPTION_CONTINUE_SEARCH;
}

/* The heap ends the process without asking the filter for unhandled exceptions, and after an
 * overflow there may be too little stack to get to it. */
static LONG WINAPI on_any(EXCEPTION_POINTERS *crash) {
    const DWORD heap_corruption = 0xC0000374;
    if (crash->ExceptionRecord->ExceptionCode == heap_corruption ||
        is_overflow(crash->ExceptionRecord))
        ask_for_report(crash->ExceptionRecord, crash->ContextRecord);
    return EXCEPTION_CONTINUE_SEARCH;
}

/* When this returns, abort goes on to end the process. */
static void on_abort(int number) {
    ask_for_report(NULL, NULL);
    if (previous_abort != SIG_DFL && previous_abort != SIG_IGN && previous_abort != SIG_ERR)
        previous_abort(number);
}

usp_status usp_host_catch_crashes(const usp_crash_options *chosen) {
    options = *chosen;
    if (report.reporter)
        return USP_OK;
    report.asked = report.asked ? report.asked : CreateEventW(NULL, FALSE, FALSE, NULL);
    report.answered = report.answered ? report.answered : CreateEventW(NULL, FALSE, FALSE, NULL);
    if (!report.asked || !report.answered || !start_reporter())
        return USP_ERROR_NO_MEMORY;
    HMODULE own; /* It may be a plugin, which must not be unloaded from under the handlers. */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const WCHAR *)&options, &own);
    previous_filter = SetUnhandledExceptionFilter(on_unhandled);
    previous_abort = signal(SIGABRT, on_abort);
    AddVectoredExceptionHandler(0, on_any);
    return USP_OK;
}

/* The C runtime's own write takes a lock. */
bool usp_host_write(const usp_printer *out, const char *bytes, size_t size) {
    DWORD written;
    return WriteFile((HANDLE)_get_osfhandle(out->fd), bytes, (DWORD)size, &written, NULL) &&
           written == size;
}
