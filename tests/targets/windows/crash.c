/* crash.exe plugin|overflow|wait [FILE FLAGS]: crashes and has another thread write a minidump, or
 * waits inside the plugin until its input ends. */
#include "check.h"

#include <dbghelp.h>

static char **arguments;
static HANDLE has_crashed;
static MINIDUMP_EXCEPTION_INFORMATION crash;

static DWORD WINAPI write_dump(void *unused) {
    (void)unused;
    WaitForSingleObject(has_crashed, INFINITE);
    HANDLE file = CreateFileA(arguments[2], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    CHECK(MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file, atoi(arguments[3]),
                            &crash, NULL, NULL));
    return TerminateProcess(GetCurrentProcess(), 0);
}

static LONG WINAPI on_crash(EXCEPTION_POINTERS *exception) {
    crash = (MINIDUMP_EXCEPTION_INFORMATION){GetCurrentThreadId(), exception, FALSE};
    SetEvent(has_crashed);
    Sleep(INFINITE);
    return 0;
}

NOINLINE static int recurse(volatile char *above) {
    volatile char locals[200] = {1};
    return *above ? recurse(locals) + locals[1] : 0;
}

static int wait_for_input(void) {
    printf("%lu\n", GetCurrentProcessId());
    fflush(stdout);
    return getchar() + 1;
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    arguments = argv;
    has_crashed = CreateEventA(NULL, FALSE, FALSE, NULL);
    CreateThread(NULL, 0, write_dump, NULL, 0, NULL);
    SetUnhandledExceptionFilter(on_crash);
    int (*call)(int (*)(void)) = (void *)GetProcAddress(LoadLibraryA("plugin.dll"), "plugin_call");
    if (strcmp(argv[1], "overflow") == 0) {
        SetThreadStackGuarantee(&(ULONG){0x10000});
        AddVectoredExceptionHandler(1, on_crash);
        return recurse(&(char){1}) + 1;
    }
    return call(strcmp(argv[1], "wait") == 0 ? wait_for_input : NULL) == 0;
}
