/* hazards NAME [LIBRARY...]: walks at the moments that caches get wrong. Exits with 0 if all is
 * well. With -DPLUGIN=SIZE, it is a library whose one function has a frame of that size. */
#ifdef PLUGIN

void call_back(void (*function)(void)) {
    char locals[PLUGIN];
#ifdef UNCACHED /* The same CFA as an expression: DW_OP_breg7 PLUGIN + 16; DW_OP_nop. */
    __asm__ volatile(".cfi_escape 0x0f, 3, 0x77, %c0, 0x96" : : "i"(PLUGIN + 16));
#endif
    function();
    __asm__ volatile("" : : "r"(locals) : "memory");
}

#else

#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unspool/unspool.h>

#define KEPT __attribute__((noinline))

static char **libraries;
static void *pcs[64];

static KEPT void compare(void) {
    void *theirs[64];
    size_t count = usp_backtrace(pcs, 64);
    if (count != (size_t)backtrace(theirs, 64) ||
        memcmp((void *)(pcs + 1), (void *)(theirs + 1), (count - 1) * sizeof *pcs) != 0)
        _exit(2);
}

static void run_in(const char *path, void (*function)(void)) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(library, "call_back"))(function);
    dlclose(library);
}

static void alarm_in(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, microseconds}}, NULL);
}

/* glibc's count of loaded objects rises a few instructions before its count of loads. */
static const volatile unsigned *loaded;
static unsigned loaded_before;

static void on_trap(int number, siginfo_t *cause, void *context) {
    (void)number, (void)cause;
    if (*loaded != loaded_before) {
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~0x100;
        compare();
    }
}

static void load_stepwise(void) {
    loaded_before = *loaded;
    __asm__ volatile("pushf; orq $0x100, (%rsp); popf");
    dlopen(libraries[2], RTLD_NOW);
    __asm__ volatile("");
}

static int during_a_load(void) {
    loaded = (const unsigned *)((const void **)dlsym(RTLD_DEFAULT, "_rtld_global") + 1);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    run_in(libraries[0], compare);
    run_in(libraries[1], load_stepwise);
    return 0;
}

static sigjmp_buf way_out;

static void abandon(int number) {
    siglongjmp(way_out, number);
}

static void walk_until_abandoned(void) {
    if (sigsetjmp(way_out, 1))
        return;
    for (alarm_in(60);;)
        usp_backtrace(pcs, 64);
}

static int after_abandoned_walks(void) {
    (void)signal(SIGALRM, abandon);
    for (int i = 0; i < 1500; i++)
        run_in(libraries[0], walk_until_abandoned);
    run_in(libraries[1], compare);
    return 0;
}

static volatile int forks, is_child;

static void fork_now(int number) {
    int status = number;
    if ((is_child = !fork()))
        return;
    if (wait(&status) < 0 || status)
        _exit(3);
    forks++;
    alarm_in(100);
}

static KEPT size_t descend(int depth) {
    size_t count = depth ? descend(depth - 1) : usp_backtrace(pcs, 64);
    __asm__ volatile("");
    return count;
}

static int in_a_child_of_a_handler(void) {
    size_t expected = descend(40), count = expected;
    (void)signal(SIGALRM, fork_now);
    for (alarm_in(100); forks < 100 && !is_child;)
        count = descend(40);
    (void)signal(SIGALRM, SIG_IGN);
    return count != expected || descend(40) != expected;
}

enum { STACK = 65536 };
static char *stack;

static KEPT void walk_with_fp(void *fp) {
    void *volatile *saved = __builtin_frame_address(0), *real = *saved;
    *saved = fp ? fp : real;
    usp_backtrace(pcs, 64);
    *saved = real;
}

static void on_coroutine(void) {
    for (volatile int i = 0; i < 4; i++) {
        if (i == 3)
            munmap(stack + STACK, STACK);
        walk_with_fp(i ? stack + STACK + 8192 : NULL);
    }
}

static int beside_a_freed_buffer(void) {
    ucontext_t outside, inside;
    stack =
        mmap(NULL, (size_t)2 * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    inside.uc_link = &outside;
    makecontext(&inside, on_coroutine, 0);
    return swapcontext(&outside, &inside);
}

int main(int count, char **words) {
    libraries = words + 2;
    if (count < 2 || usp_self_init() != USP_OK)
        return 1;
    compare();
    return !strcmp(words[1], "load")      ? during_a_load()
           : !strcmp(words[1], "abandon") ? after_abandoned_walks()
           : !strcmp(words[1], "fork")    ? in_a_child_of_a_handler()
                                          : beside_a_freed_buffer();
}

#endif
