/* Waits that are finer than the system's default tick of 15.6 ms. */
#ifndef USP_TARGETS_WINDOWS_TIMER_H
#define USP_TARGETS_WINDOWS_TIMER_H

#include "base/system_windows.h"

typedef struct usp_timer {
    HANDLE precise;     /* Since Windows 10 version 1803. */
    HMODULE multimedia; /* Before that, this shortens the tick for as long as the timer is open. */
} usp_timer;

usp_timer usp_timer_open(void);
void usp_timer_close(usp_timer *timer);

/* True if the time has passed, and false if `object` is signalled or cannot be waited for. */
bool usp_timer_wait(const usp_timer *timer, HANDLE object, uint64_t ns);

#endif
