#include "targets/windows/timer.h"

static void call_with_one_ms(HMODULE multimedia, const char *name) {
    typedef UINT(WINAPI * period_fn)(UINT milliseconds);
    usp_any_function function = (usp_any_function)GetProcAddress(multimedia, name);
    if (function)
        ((period_fn)function)(1);
}

usp_timer usp_timer_open(void) {
    enum { HIGH_RESOLUTION = 2 };
    usp_timer timer = {.precise =
                           CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS)};
    if (!timer.precise)
        timer.multimedia = LoadLibraryExW(L"winmm.dll", NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (timer.multimedia)
        call_with_one_ms(timer.multimedia, "timeBeginPeriod");
    return timer;
}

void usp_timer_close(usp_timer *timer) {
    if (timer->precise)
        CloseHandle(timer->precise);
    if (timer->multimedia) {
        call_with_one_ms(timer->multimedia, "timeEndPeriod");
        FreeLibrary(timer->multimedia);
    }
}

bool usp_timer_wait(const usp_timer *timer, HANDLE object, uint64_t ns) {
    enum { NS_PER_UNIT = 100, NS_PER_MS = 1000000 };
    LARGE_INTEGER due = {.QuadPart = -(LONGLONG)((ns + NS_PER_UNIT - 1) / NS_PER_UNIT)};
    if (ns && timer->precise && SetWaitableTimer(timer->precise, &due, 0, NULL, NULL, FALSE))
        return WaitForMultipleObjects(2, (HANDLE[]){object, timer->precise}, FALSE, INFINITE) ==
               WAIT_OBJECT_0 + 1;
    return WaitForSingleObject(object, (DWORD)((ns + NS_PER_MS - 1) / NS_PER_MS)) == WAIT_TIMEOUT;
}
