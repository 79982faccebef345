/* crash HOW: ends in one of the ways that a crash handler must survive. For Linux and Windows. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <threads.h>
#include <unistd.h>
#endif
#ifndef UNMODIFIED
#include <unspool/unspool.h>
#endif

#define KEPT __attribute__((noinline))

static volatile int *volatile nowhere;
static const char *how;
static void *volatile kept;

static inline __attribute__((always_inline)) void store(void) {
    *nowhere = 1;
}

static KEPT int fault(void) {
    store();
    return *nowhere;
}

static KEPT unsigned recurse(unsigned depth) {
    volatile unsigned locals[32] = {depth};
    return depth ? recurse(depth + 1) + locals[0] : 0;
}

static bool is(const char *word) {
    return strstr(how, word) != NULL;
}

#ifdef _WIN32

static LONG WINAPI earlier_handler(EXCEPTION_POINTERS *crash) {
    (void)crash;
    (void)fputs("the earlier handler ran\n", stderr);
    (void)fflush(stderr);
    ExitProcess(42);
}

static KEPT void crash_in_malloc(void) {
    HeapLock(GetProcessHeap());
    kept = (void *)(intptr_t)fault();
}

#else

static void earlier_handler(int number, siginfo_t *cause, void *context) {
    (void)context;
    (void)!write(2, "the earlier handler ran\n", 24);
    _exit(number == SIGSEGV && cause->si_code == SEGV_MAPERR ? 42 : 1);
}

/* As a collector's write barrier does, it mends the faults that it expects and no others. */
static _Alignas(65536) char guarded[65536];

static void mending_handler(int number, siginfo_t *cause, void *context) {
    (void)context;
    if (cause->si_addr == guarded)
        mprotect(guarded, sizeof guarded, PROT_READ | PROT_WRITE);
    else
        (void)signal(number, SIG_DFL);
}

static void *idle(void *unused) {
    pause();
    return unused;
}

/* With a second thread, malloc holds its arena's lock as it follows the broken link. */
static KEPT void crash_in_malloc(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    void *volatile *volatile block = malloc(5000);
    kept = malloc(5000);
    free((void *)block);
    block[0] = block[1] = (void *)8; /* NOLINT(*-unix.Malloc) */
    kept = malloc(6000);
}

static int fault_in_loader(struct dl_phdr_info *object, size_t size, void *context) {
    (void)object, (void)size, (void)context;
    return fault() + 1;
}

#endif

static KEPT void corrupt_heap(void) {
    char *volatile blocks[200];
    for (size_t i = 0; i < 200; i++)
        blocks[i] = malloc(24 + 16 * i);
    kept = malloc(5000); /* Or the heap would shrink. */
    for (size_t i = 0; i < 200; i++)
        free(blocks[i]);
    for (size_t i = 0; i < 200; i++)
        memset(blocks[i] - 8, 0x41, 32); /* NOLINT(*-unix.Malloc) */
}

static KEPT int work(void) {
    if (is("overflow"))
        return (int)recurse(1) + 1;
    if (is("abort"))
        abort();
    if (is("malloc"))
        crash_in_malloc();
    if (is("heap"))
        corrupt_heap();
#ifndef _WIN32
    if (is("loader"))
        return dl_iterate_phdr(fault_in_loader, NULL) + 1;
    for (int i = 0; is("mended") && i < 5; i++) {
        mprotect(guarded, sizeof guarded, PROT_NONE);
        *(volatile char *)guarded = 1;
    }
    if (is("cancelled"))
        pthread_cancel(pthread_self());
    while (is("no-files") && setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0 && dup(1) >= 0)
        continue;
    if (is("no-room"))
        setrlimit(RLIMIT_AS, &(struct rlimit){300 << 20, 300 << 20});
    if (is("sent"))
        return raise(SIGBUS) + 1;
#endif
    if (is("null-call"))
        return ((int (*)(void))nowhere)() + 1;
    return is("nothing") ? 0 : fault() + 1;
}

#ifdef _WIN32
static DWORD WINAPI on_thread(void *unused) {
    (void)unused;
    return (DWORD)work() + 1;
}
#else
static int on_c11_thread(void *unused) {
    (void)unused;
    return work() + 1;
}

static void *on_thread(void *unused) {
    kept = (char *)unused + work();
    return NULL;
}
#endif

#ifndef UNMODIFIED
static inline __attribute__((always_inline)) int describe(void) {
    void *pcs[32];
    usp_named_frame frames[64];
    if (usp_print_backtrace(1) != USP_OK || usp_print_backtrace(-1) != USP_ERROR_IO)
        return 1;
    size_t depth = usp_backtrace(pcs, 32), count = usp_name_frames(pcs, depth, 0, frames, 64);
    for (size_t i = 0; i < count; i++)
        printf("%u %s %s\n", frames[i].index, frames[i].module, frames[i].symbol.function);
    return usp_name_frames(pcs, depth, 0, NULL, 0) != count;
}

static KEPT int show(void) {
    return describe() * 2;
}
#endif

int main(int count, char **words) {
    how = count > 1 ? words[1] : "";
#ifdef _WIN32
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    if (is("earlier"))
        SetUnhandledExceptionFilter(earlier_handler);
#else
    if (is("earlier"))
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = earlier_handler, .sa_flags = SA_SIGINFO},
                  NULL);
    if (is("mended"))
        sigaction(SIGSEGV,
                  &(struct sigaction){.sa_sigaction = mending_handler, .sa_flags = SA_SIGINFO},
                  NULL);
#endif
#ifndef UNMODIFIED
    if (is("print"))
        return show() * 2;
    usp_crash_options options = {.size = sizeof options,
                                 .flags = is("offsets") ? USP_CRASH_NO_NAMES : 0,
                                 .timeout_seconds = is("hurry") ? 2 : 0};
    if (usp_install_crash_handler(is("offsets") || is("hurry") ? &options : NULL) != USP_OK)
        return 1;
#endif
    if (!is("thread"))
        return work() * 2;
#ifdef _WIN32
    WaitForSingleObject(CreateThread(NULL, 0, on_thread, NULL, 0, NULL), INFINITE);
#else
    thrd_t standard;
    if (is("c11") && thrd_create(&standard, on_c11_thread, NULL) == thrd_success)
        (void)thrd_join(standard, NULL);
    pthread_t threads[8];
    size_t thread_count = is("threads") ? 8 : 1;
    for (size_t i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, on_thread, NULL);
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
#endif
    return 0;
}
