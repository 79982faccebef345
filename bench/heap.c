/* For LD_PRELOAD: walks at every malloc with both walkers, and prints their times at exit. */
#define UNW_LOCAL_ONLY

#include "measure.h"

#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/unspool.h>

enum { DEEPEST = 256, UNSPOOL = 0, LIBUNWIND, CLOCK, KINDS };

void *__libc_malloc(size_t size);

static bool is_watching;
static size_t calls, differing, frames[ROUNDS];
static double spent[KINDS][ROUNDS];

__attribute__((noinline)) static void walk_with_each(void) {
    void *pcs[KINDS][DEEPEST];
    size_t counts[KINDS] = {0}, round = calls++ / KINDS % ROUNDS;
    for (size_t turn = 0; turn < KINDS;
         turn++) { /* Whoever goes first warms the stack for the rest. */
        size_t kind = (turn + calls) % KINDS;
        double start = now_ns();
        if (kind == UNSPOOL)
            counts[kind] = usp_backtrace(pcs[kind], DEEPEST);
        else if (kind == LIBUNWIND)
            counts[kind] = (size_t)unw_backtrace(pcs[kind], DEEPEST);
        double taken = now_ns() - start;
        spent[kind][round] += taken < DESCHEDULED_NS ? taken : 0;
    }
    size_t count = counts[UNSPOOL];
    frames[round] += count;
    differing += !count || count != counts[LIBUNWIND] ||
                 memcmp((void *)(pcs[UNSPOOL] + 1), (void *)(pcs[LIBUNWIND] + 1),
                        (count - 1) * sizeof(void *)) != 0;
}

void *malloc(size_t size) {
    if (is_watching) {
        is_watching = false;
        walk_with_each();
        is_watching = true;
    }
    return __libc_malloc(size);
}

__attribute__((constructor)) static void start(void) {
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_PER_THREAD);
    unsetenv("LD_PRELOAD");
    double before = now_ns();
    bool is_ready = usp_self_init() == USP_OK;
    spent[UNSPOOL][0] += now_ns() - before;
    is_watching = is_ready;
}

__attribute__((destructor)) static void finish(void) {
    is_watching = false;
    series results[] = {{.name = "usp_backtrace"}, {.name = "libunwind unw_backtrace"}};
    for (size_t kind = 0; kind < CLOCK; kind++)
        for (size_t round = 0; round < ROUNDS; round++)
            results[kind].times[round] =
                (spent[kind][round] - spent[CLOCK][round]) / (double)frames[round];
    size_t all_frames = 0;
    for (size_t round = 0; round < ROUNDS; round++)
        all_frames += frames[round];
    require(!differing, "both give the same frames");
    char title[200];
    (void)snprintf(title, sizeof title, "At each of the %zu mallocs of %s, %zu frames deep", calls,
                   workload_name(), all_frames / calls);
    print_means(title, "ns a frame", results, CLOCK);
}
