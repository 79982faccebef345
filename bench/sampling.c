/* For LD_PRELOAD: what a CPU profiler does. A timer interrupts the program 1,000 times a second,
 * and each signal walks with one of the two walkers. Their mean times are printed at exit.
 * With BENCH_CHECK set, each signal walks with both instead, and their frames must agree. */
#define UNW_LOCAL_ONLY

#include "measure.h"

#include <errno.h>
#include <libunwind.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unspool/unspool.h>

enum { DEEPEST = 256, MOST_SAMPLES = 1 << 16, UNSPOOL = 0, LIBUNWIND, KINDS };

static timer_t timer;
static bool is_checking;
static size_t samples, frames, differing;
static float spent[MOST_SAMPLES];

/* libunwind starts in the handler, and so has a few more frames. */
static void compare(void *context) {
    void *ours[DEEPEST], *theirs[DEEPEST + 8];
    size_t count = usp_backtrace_from(context, ours, DEEPEST, NULL);
    size_t their_count = (size_t)unw_backtrace(theirs, DEEPEST + 8);
    differing += count < DEEPEST && (their_count <= count ||
                                     memcmp((void *)ours, (void *)(theirs + their_count - count),
                                            count * sizeof *ours) != 0);
}

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    void *pcs[DEEPEST];
    int saved = errno;
    if (is_checking) {
        compare(context);
    } else if (samples < MOST_SAMPLES) {
        now_ns(); /* The clock is as cold as the rest. */
        double before = now_ns(), start = now_ns();
        if (samples % KINDS == UNSPOOL)
            frames += usp_backtrace_from(context, pcs, DEEPEST, NULL);
        else
            unw_backtrace(pcs, DEEPEST);
        spent[samples] = (float)(now_ns() - start - (start - before));
    }
    samples += samples < MOST_SAMPLES;
    errno = saved;
}

__attribute__((constructor)) static void start(void) {
    is_checking = getenv("BENCH_CHECK");
    unsetenv("LD_PRELOAD");
    unw_set_caching_policy(unw_local_addr_space, UNW_CACHE_PER_THREAD);
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec period = {{0, 1000000}, {0, 1000000}};
    require(usp_self_init() == USP_OK && sigaction(SIGPROF, &action, NULL) == 0 &&
                timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                timer_settime(timer, 0, &period, NULL) == 0,
            "the timer starts");
}

/* The mean of a kind's samples in one round. Each round has samples from all of the run. */
static double mean_of(size_t kind, size_t round) {
    double sum = 0, count = 0;
    for (size_t i = round * KINDS + kind; i < samples; i += (size_t)ROUNDS * KINDS) {
        sum += spent[i] < DESCHEDULED_NS ? spent[i] : 0;
        count += spent[i] < DESCHEDULED_NS;
    }
    return sum / count;
}

__attribute__((destructor)) static void finish(void) {
    timer_delete(timer);
    require(samples > 100 && differing <= samples / 200, "both give the same frames");
    if (is_checking)
        return;
    series results[] = {{.name = "usp_backtrace_from"}, {.name = "libunwind unw_backtrace"}};
    for (size_t kind = 0; kind < KINDS; kind++)
        for (size_t round = 0; round < ROUNDS; round++)
            results[kind].times[round] = mean_of(kind, round);
    char title[200];
    (void)snprintf(title, sizeof title, "Sampling %s at 1 kHz: %zu signals, %zu frames deep",
                   workload_name(), samples, frames * KINDS / samples);
    print_means(title, "ns a stack", results, KINDS);
}
