/* Walks from signal handlers. */
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef void (*handler_fn)(int signal, siginfo_t *info, void *context);

static void handle(int signal, handler_fn handler, int flags) {
    CHECK(sigaction(signal,
                    &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags},
                    NULL) == 0);
}

static void check_in_handler(int signal, siginfo_t *info, void *context) {
    (void)info;
    void *all[DEEPEST], *interrupted[DEEPEST];
    usp_stop stop;
    prepare_stack(); /* The signal is synchronous, so this is safe. */
    size_t count = usp_backtrace(all, DEEPEST),
           fewer = usp_backtrace_from(context, interrupted, DEEPEST, &stop);
    CHECK(stop.reason == USP_STOP_COMPLETE && fewer + 2 == count);
    CHECK(memcmp((void *)(all + 2), (void *)interrupted, fewer * sizeof *all) == 0);
    check_stack();
    if (signal == SIGUSR1)
        CHECK(raise(SIGUSR2) == 0);
}

static void raise_signal(void) {
    CHECK(raise(SIGUSR1) == 0);
}

static void *take_nested_signals(void *alternate) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = 1 << 17}, NULL) == 0);
    for (int on_alternate = 0; on_alternate < 4; on_alternate++) {
        handle(SIGUSR1, check_in_handler, on_alternate & 1 ? SA_ONSTACK : 0);
        handle(SIGUSR2, check_in_handler, on_alternate & 2 ? SA_ONSTACK : 0);
        descend(5, raise_signal);
    }
    return NULL;
}

/* The alternate stack lies below the main thread's, and then above another's. */
void scenario_signals(void) {
    static char low[1 << 17];
    char high[1 << 17];
    pthread_t thread;
    take_nested_signals(low);
    pthread_create(&thread, NULL, take_nested_signals, high);
    pthread_join(thread, NULL);
}

static sigjmp_buf escape;
static void *volatile wild_target, *volatile wild_caller;

static void on_fault(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    void *pcs[DEEPEST];
    usp_stop stop;
    size_t count = usp_backtrace_from(context, pcs, DEEPEST, &stop);
    CHECK(count > 3 && pcs[0] == wild_target && pcs[2] == wild_caller &&
          stop.reason == USP_STOP_COMPLETE);
    CHECK(usp_backtrace(pcs, DEEPEST) == count + 2 && pcs[4] == wild_caller);
    siglongjmp(escape, 1);
}

KEEP static void call_wild(void) {
    wild_caller = RETURN_ADDRESS();
    ((void (*)(void))wild_target)();
    NO_TAIL_CALL();
}

void scenario_wild_call(void) {
    static long data[4];
    handle(SIGSEGV, on_fault, 0);
    void *targets[] = {NULL, (void *)0xdead000, data,
                       mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    for (volatile size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        wild_target = targets[i];
        if (!sigsetjmp(escape, 1)) {
            call_wild();
            CHECK(!"the call faults");
        }
    }
}

static void on_overflow(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    static uint8_t copy[1 << 16];
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options};
    uint64_t pcs[20];
    void *live[20];
    usp_self_context_registers(context, &registers);
    CHECK(usp_self_copy_stack(&registers, copy, sizeof copy, &options) == sizeof copy);
    CHECK(usp_walk(usp_self_space(), &registers, &options, pcs, 20, NULL) == 20);
    CHECK(usp_backtrace_from(context, live, 20, NULL) == 20 && pcs[19] == (uintptr_t)live[19]);
    _Exit(0);
}

KEEP static int recurse(int depth) {
    volatile char room[1000];
    room[0] = (char)depth;
    return depth ? recurse(depth + 1) + room[0] : 0;
}

static void *overflow(void *unused) {
    static char alternate[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    CHECK(recurse(1) && !"the stack overflows");
    return unused;
}

void scenario_overflow(void) {
    pthread_t thread;
    handle(SIGSEGV, on_overflow, SA_ONSTACK);
    pthread_create(&thread, NULL, overflow, NULL);
    pthread_join(thread, NULL);
}

static char painted[1 << 16];
static size_t stack_used;

static void measure_walk(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    static void *pcs[DEEPEST];
    CHECK(usp_backtrace(pcs, DEEPEST) > 5);
    const char *deepest = painted;
    while (*deepest == 'p')
        deepest++;
    stack_used = (size_t)((char *)__builtin_frame_address(0) - deepest);
}

/* The first walk, through a signal frame and a plugin, is the deepest. */
void scenario_small_stack(void) {
    void *plugin = load_plugin("small");
    memset(painted, 'p', sizeof painted);
    sigaltstack(&(stack_t){.ss_sp = painted, .ss_size = sizeof painted}, NULL);
    handle(SIGUSR1, measure_walk, SA_ONSTACK);
    ((plugin_fn)dlsym(plugin, "enter"))(raise_signal);
    printf("%zu\n", stack_used);
}

enum { SIGNALS = LIBC_HAS_TABLES ? 100000 : 30000, WORKERS = 4 };
static atomic_int samples, incomplete, wrong, nested;
static _Thread_local timer_t timer;
static _Thread_local void *root;
static _Thread_local volatile bool is_walking;

/* Once, so that slow handlers cannot starve the thread. */
static void arm_timer(void) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 15000 + samples % 64 * 200},
                  NULL);
}

static void on_sample(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    void *pcs[DEEPEST];
    usp_stop stop;
    bool was_forbidden = forbids_allocation;
    forbids_allocation = true;
    size_t count = usp_backtrace_from(context, pcs, DEEPEST, &stop);
    forbids_allocation = was_forbidden;
    incomplete += stop.reason != USP_STOP_COMPLETE;
    wrong += stop.reason == USP_STOP_COMPLETE && !contains(pcs, count, root);
    nested += is_walking;
    if (++samples < SIGNALS)
        arm_timer();
}

static void walk_own_stack(void) {
    void *pcs[DEEPEST];
    is_walking = true;
    size_t count = usp_backtrace(pcs, DEEPEST);
    is_walking = false;
    wrong += !contains(pcs, count, root);
}

static void *work(void *number) {
    root = RETURN_ADDRESS();
    prepare_stack();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    arm_timer();
    for (size_t round = 0; samples < SIGNALS; round++) {
        if ((uintptr_t)number < 2) {
            void *plugin = load_plugin(round % 2 ? "small" : "large");
            ((plugin_fn)dlsym(plugin, "enter"))(walk_own_stack);
            dlclose(plugin);
        } else {
            void *volatile block = malloc(1 + round * 4099 % 300000);
            free(block);
            descend((int)(round % 20), walk_own_stack);
        }
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    return NULL;
}

/* A C library without tables is left so, since an emulator takes long to analyse all of it. Walks
 * in it stop short, and still none may be wrong. */
void scenario_storm(void) {
    pthread_t workers[WORKERS];
    handle(SIGPROF, on_sample, SA_RESTART);
    if (!LIBC_HAS_TABLES) {
        CHECK(usp_space_prepare_module(usp_self_space(), (uintptr_t)descend, NULL) == USP_OK);
        /* They stay loaded: qemu crashes if a guess probes a page while that is unmapped. */
        load_plugin("small"), load_plugin("large");
    }
    for (uintptr_t i = 0; i < WORKERS; i++)
        pthread_create(&workers[i], NULL, work, (void *)i);
    for (; samples < SIGNALS; usleep(2000))
        if (LIBC_HAS_TABLES)
            usp_space_prepare_missed(usp_self_space());
    for (size_t i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    printf("{\"samples\":%d,\"incomplete\":%d,\"wrong\":%d,\"nested\":%d}\n", samples, incomplete,
           wrong, nested);
}
