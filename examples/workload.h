/* Something to profile: 70% of the time goes to one function, and 30% to another. */
#ifndef EXAMPLES_WORKLOAD_H
#define EXAMPLES_WORKLOAD_H

#include <time.h>

static volatile unsigned sink;

__attribute__((noinline)) static void seventy(void) {
    for (unsigned i = 0; i < 70000; i++)
        sink = sink * 31 + i;
}

__attribute__((noinline)) static void thirty(void) {
    for (unsigned i = 0; i < 30000; i++)
        sink = sink * 31 + i;
}

__attribute__((noinline)) static void work_for_a_second(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;) {
        for (int i = 0; i < 100; i++) {
            seventy();
            thirty();
        }
    }
}

#endif
