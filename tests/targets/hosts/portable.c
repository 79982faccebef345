/* A process walks itself on any C library, with or without tables. The truth is a list that each
 * function keeps of its own return address. Prints how many timer samples were whole. */
#include "../../support/check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#define KEEP __attribute__((noinline))

enum { DEEPEST = 256, SAMPLES = 100 };

static _Thread_local uintptr_t callers[DEEPEST];
static _Thread_local volatile size_t depth;
static volatile sig_atomic_t samples, whole, wrong;
static volatile size_t held; /* Of `callers`, those that are on the stack at every sample. */

/* Whether the first `count` callers are among the frames, in order. */
static bool has_callers(void *const *pcs, size_t frames, size_t count) {
    for (size_t i = 0; i < frames && count; i++)
        count -= (uintptr_t)pcs[i] == callers[count - 1];
    return !count;
}

static KEEP void descend(int levels, void (*then)(void)) {
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
#ifdef __arm__
    caller &= ~1U;
#endif
    callers[depth++] = caller;
    volatile char *room = __builtin_alloca(levels % 3 * 40 + 1);
    room[0] = 0;
    if (levels)
        descend(levels - 1, then);
    else
        then();
    depth--;
}

/* A walk that may block analyses the code that it crosses, for those that may not. */
static KEEP void prepare_stack(void) {
    uint64_t found[DEEPEST];
    usp_registers registers;
    usp_self_registers(&registers);
    usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK};
    usp_walk(usp_self_space(), &registers, &options, found, DEEPEST, NULL);
}

static KEEP void check_walks(void) {
    void *pcs[DEEPEST];
    prepare_stack();
    size_t count = usp_backtrace(pcs, DEEPEST);
    CHECK(has_callers(pcs, count, depth));

    usp_registers registers;
    usp_self_registers(&registers);
    usp_cursor cursor;
    usp_walk_options cold = {sizeof cold, USP_WALK_NO_CACHE | USP_WALK_MAY_BLOCK};
    CHECK(usp_cursor_init(&cursor, usp_self_space(), &registers, &cold) == USP_OK);
    for (size_t i = 1; i < count; i++) {
        usp_frame frame;
        CHECK(usp_cursor_step(&cursor) == USP_STOP_NONE);
        usp_cursor_frame(&cursor, &frame);
        CHECK(frame.pc == (uintptr_t)pcs[i] && frame.trust <= USP_TRUST_ANALYSIS);
    }
    CHECK(usp_cursor_step(&cursor) == USP_STOP_COMPLETE);
}

static int compare(const void *a, const void *b) {
    descend(2, check_walks);
    return *(const int *)a - *(const int *)b;
}

static void sort(void) {
    int numbers[] = {3, 1, 2, 5, 4};
    qsort(numbers, 5, sizeof *numbers, compare);
}

static void on_raised(int number) {
    (void)number;
    descend(2, check_walks);
}

static void raise_signal(void) {
    CHECK(raise(SIGUSR1) == 0);
}

static void *run_all(void *unused) {
    descend(20, check_walks);
    descend(3, sort);
    descend(3, raise_signal);
    return unused;
}

static void on_timer(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    void *pcs[DEEPEST];
    usp_stop stop;
    size_t count = usp_backtrace_from(context, pcs, DEEPEST, &stop);
    whole += stop.reason == USP_STOP_COMPLETE;
    wrong += stop.reason == USP_STOP_COMPLETE && !has_callers(pcs, count, held);
    samples++;
}

static void spin(void) {
    for (volatile int i = 0; i < 3; i++) {
    }
}

static void be_sampled(void) {
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
    held = depth;
    CHECK(usp_space_prepare_module(usp_self_space(), (uintptr_t)spin, NULL) == USP_OK);
    prepare_stack();
    CHECK(sigaction(SIGPROF, &action, NULL) == 0);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    while (samples < SAMPLES)
        descend(5, spin);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL) == 0);
}

int main(void) {
    pthread_t thread;
    CHECK(usp_self_init() == USP_OK && signal(SIGUSR1, on_raised) != SIG_ERR);
    run_all(NULL);
    CHECK(pthread_create(&thread, NULL, run_all, NULL) == 0 && pthread_join(thread, NULL) == 0);
    descend(4, be_sampled);
    printf("%d of %d\n", whole, samples);
    CHECK(!wrong && whole > samples * 9 / 10);
    return 0;
}
