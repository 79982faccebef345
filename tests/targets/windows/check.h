/* For the programs that run under Wine, where there is no cmocka. */
#ifndef TESTS_TARGETS_WINDOWS_CHECK_H
#define TESTS_TARGETS_WINDOWS_CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/unspool.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline, noclone))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

static inline void fail(const char *file, int line, const char *condition) {
    printf("%s:%d: %s\n", file, line, condition);
    fflush(stdout);
    TerminateProcess(GetCurrentProcess(), 1);
}

static inline int holds(void *const *pcs, size_t count, const void *pc) {
    while (count && pcs[count - 1] != pc)
        count--;
    return count != 0;
}

/* The walk must be whole, and pass through `pc`. */
static inline void check_walk(void *const *pcs, size_t count, const usp_stop *stop, void *pc) {
    if (stop->reason == USP_STOP_COMPLETE && holds(pcs, count, pc))
        return;
    char text[500];
    usp_stop_describe(usp_self_space(), stop, text, sizeof text);
    for (size_t i = 0; i < count; i++)
        printf("%p ", pcs[i]);
    printf("\nwanted %p\n", pc);
    fail(__FILE__, __LINE__, text);
}

#endif
