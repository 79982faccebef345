/* Works for less than a tick at a time, and sleeps for longer in between. */
#include "check.h"

static LONGLONG now(void) {
    LARGE_INTEGER count;
    QueryPerformanceCounter(&count);
    return count.QuadPart;
}

NOINLINE static void compute(LONGLONG until) {
    while (now() < until)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

int main(void) {
    LARGE_INTEGER per_second;
    QueryPerformanceFrequency(&per_second);
    for (int i = 0; i < 200; i++) {
        compute(now() + per_second.QuadPart / 200);
        Sleep(10);
    }
    return 0;
}
