/* A library whose builds differ in their frame sizes, and in nothing else that moves code. */
#include <signal.h>

#ifndef FRAME
#define FRAME 200
#endif

__attribute__((noinline)) static void inner(void (*then)(void)) {
    volatile char room[FRAME];
    room[0] = 0;
    then();
    room[1] = 0;
}

void enter(void (*then)(void)) {
    volatile char room[FRAME];
    room[0] = 0;
    inner(then);
    room[1] = 0;
}

#ifdef RAISES
__attribute__((constructor)) static void on_load(void) {
    (void)raise(SIGUSR1);
    __asm__ volatile("");
}
#endif
