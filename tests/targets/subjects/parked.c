/* parked [MODE]: threads that print their return addresses and then wait, to be walked from
 * outside. A line is "thread-id address...", innermost first; "ready" ends the list. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define NOTE_CALLER() (callers[caller_count++] = __builtin_return_address(0))

static const char *mode = "";
static _Thread_local void *callers[16];
static _Thread_local int caller_count;
static pthread_barrier_t reported;
static volatile sig_atomic_t signals;
static int *volatile nowhere;

static int is_mode(const char *name) {
    return strcmp(mode, name) == 0;
}

KEEP static void park(void) {
    NOTE_CALLER();
    flockfile(stdout);
    printf("%ld", syscall(SYS_gettid));
    while (caller_count)
        printf(" %p", callers[--caller_count]);
    printf("\n");
    funlockfile(stdout);
    if (pthread_barrier_wait(&reported)) {
        puts("ready");
        (void)fflush(stdout);
    }
    for (char order; read(0, &order, 1) != 0;) {
        if (order == 'c')
            *nowhere = 1;
        if (order == 'v' && vfork() == 0) /* NOLINT: the parent thread now cannot be stopped */
            _exit(write(1, "held\n", 5) < 0 || read(0, &order, 1) < 0);
        if (order == 's')
            printf("%d\n", signals), (void)fflush(stdout);
    }
    _exit(0);
}

static void on_signal(int signal) {
    NOTE_CALLER();
    park();
    __asm__ volatile("" : : "r"(signal));
}

static void count_signal(int signal) {
    __atomic_fetch_add(&signals, signal > 0, __ATOMIC_RELAXED);
}

KEEP static void descend(int depth, int takes_signal) {
    volatile char room[40];
    NOTE_CALLER();
    if (depth)
        descend(depth - 1, takes_signal);
    else if (takes_signal)
        (void)raise(SIGUSR1);
    else
        park();
    room[0] = 0;
}

static void *run_thread(void *takes_signal) {
    static char alternate[1 << 16];
    NOTE_CALLER();
    pthread_setname_np(pthread_self(), takes_signal ? "\033[31m\"handler" : "worker");
    if (takes_signal)
        sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    descend(3, takes_signal != NULL);
    return takes_signal;
}

/* As is done to put code on huge pages. */
static void move_code_to_anonymous_pages(void) {
    char line[512];
    unsigned long start = 0, end = 0, here = (unsigned long)&park;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (here >= end && fgets(line, sizeof line, maps) &&
           sscanf(line, "%lx-%lx", &start, &end) == 2) {
    }
    void *copy =
        mmap(NULL, end - start, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)start, end - start);
    mprotect(copy, end - start, PROT_READ | PROT_EXEC);
    if (mremap(copy, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) ==
        MAP_FAILED)
        abort();
    (void)fclose(maps);
}

/* With -Wl,--section-start=far=ADDRESS this lies in a second code segment. */
__attribute__((section("far"))) KEEP static void go_far(void) {
    NOTE_CALLER();
    descend(2, 0);
    __asm__ volatile("");
}

int main(int count, char **words) {
    mode = count > 1 ? words[1] : "";
    NOTE_CALLER();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (is_mode("remap"))
        move_code_to_anonymous_pages();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    pthread_barrier_init(&reported, NULL, is_mode("main-exits") ? 2 : 3);
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_create(&thread, NULL, run_thread, &thread);
    if (is_mode("main-exits"))
        syscall(SYS_exit, 0);
    go_far();
    return 1;
}
