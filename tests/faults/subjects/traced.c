/* A library whose builds differ in their frame sizes, and in nothing else that moves code. */
#include "trace.h"

#ifndef FRAME
#define FRAME 200
#endif

KEEP static void inner(trace *own, void (*then)(void)) {
    volatile char room[FRAME];
    TRACE_ENTER(own);
    for (size_t i = 0; i < 200; i++)
        room[i] = 0;
    then();
    TRACE_LEAVE(own);
}

void enter(trace *own, void (*then)(void)) {
    volatile char room[FRAME];
    TRACE_ENTER(own);
    room[0] = 0;
    inner(own, then);
    TRACE_LEAVE(own);
}

/* The linker can be told to put this far away, which makes the library as large as one likes. */
__attribute__((section("far"))) char far_away = 1;
