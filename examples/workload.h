/* Something to profile: 70% of the time goes to one function, and 30% to another. */
#ifndef EXAMPLES_WORKLOAD_H
#define EXAMPLES_WORKLOAD_H

#include <time.h>

static volatile unsigned sink;

/* Both loops are chains of multiplications in a register, whose speed never varies. Through memory
 * it does, severalfold, with what the processor predicts. */
__attribute__((noinline)) static void seventy(void) {
    unsigned value = sink;
    for (unsigned i = 0; i < 70000; i++)
        value = value * value + i;
    sink += value;
}

__attribute__((noinline)) static void thirty(void) {
    unsigned value = sink;
    for (unsigned i = 0; i < 30000; i++)
        value = value * value + i;
    sink += value;
}

/* Turns differ in length, so that a profiler's timer cannot fall into step with them. */
__attribute__((noinline)) static void work_for_a_second(void) {
    unsigned chance = 1;
    for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;) {
        for (int turn = 0; turn < 20; turn++) {
            chance = chance * 1103515245 + 12345;
            for (unsigned i = 0; i <= chance >> 29; i++)
                seventy();
            for (unsigned i = 0; i <= chance >> 29; i++)
                thirty();
        }
    }
}

#endif
