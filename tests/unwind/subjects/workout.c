/* Every kind of frame that a compiler makes, for single-stepping. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile int sink, one = 1;

KEEP static int consume(const void *bytes) {
    __asm__ volatile("" : : "r"(bytes) : "memory");
    return one;
}

KEEP static int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2) * one;
}

KEEP static int with_alloca(int size) {
    int total = 0;
    for (int i = 0; i < 2; i++)
        total += consume(alloca(size + i * 24));
    return total;
}

KEEP static int realigned(int size) {
    _Alignas(64) char aligned[96];
    char variable[size];
    return consume(aligned) + consume(variable);
}

KEEP static int large_frame(void) {
    char page[40000];
    return consume(page) + one;
}

KEEP static int many_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
    return consume(&a) + a * b + c * d + e * f + g * h + i;
}

KEEP static int many_registers(int seed) {
    int a = one + seed, b = one * 3, c = one * 5, d = one * 7, e = one * 11, f = one * 13;
    int sum = many_arguments(a, b, c, d, e, f, a + b, c + d, e + f);
    return sum + a + b + c + d + e + f;
}

KEEP static int odd(int n);

KEEP static int even(int n) {
    return n ? odd(n - 1) : one;
}

KEEP static int odd(int n) {
    return n ? even(n - 1) : 0;
}

__attribute__((cold)) KEEP static void rarely(int value) {
    sink = value;
}

KEEP static int shrink_wrapped(int n) {
    if (n == 0)
        return 0;
    int kept = consume(&n);
    if (n == 2) {
        rarely(kept);
        kept += consume(&kept);
    }
    return kept + consume(&n);
}

KEEP static int dispatch(int choice) {
    int kept = consume(&choice);
    switch (choice) {
    case 0:
        return kept + fibonacci(2);
    case 1:
        return even(3);
    case 2:
        return kept * with_alloca(8);
    case 3:
        return kept - odd(2);
    case 4:
        return kept ^ shrink_wrapped(1);
    case 5:
        return kept << consume(&kept);
    default:
        return 0;
    }
}

typedef struct {
    long parts[4];
} large;

KEEP static large by_value(int seed) {
    return (large){{seed, one, consume(&seed), 4}};
}

/* In 32-bit code the callee pops the result's address, which the call does not show. */
static large (*volatile by_value_somewhere)(int seed) = by_value;

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b + fibonacci(one) - 1;
}

static void inner_handler(int signal) {
    sink = fibonacci(3) + signal;
}

static void outer_handler(int signal, siginfo_t *info, void *context) {
    (void)info, (void)context;
    kill(getpid(), SIGUSR2);
    sink = many_registers(signal);
}

KEEP static void take_signals(void) {
    static char alternate[65536];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(
        SIGUSR1,
        &(struct sigaction){.sa_sigaction = outer_handler, .sa_flags = SA_SIGINFO | SA_ONSTACK},
        NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
    kill(getpid(), SIGUSR2);
    kill(getpid(), SIGUSR1);
}

static void *in_thread(void *argument) {
    sink = many_registers(one) + fibonacci(3);
    return argument;
}

KEEP static void fork_briefly(void) {
    if (vfork() == 0) /* NOLINT: its frame is what is tested */
        _exit(0);
}

KEEP _Noreturn static void finish(int status) {
    sink = fibonacci(2);
    _exit(status);
}

KEEP static void ends_with_call(int status) {
    consume(&status);
    finish(status);
}

int main(void) {
    __asm__ volatile("int3");
    sink = fibonacci(5 * one) + with_alloca(40 * one) + realigned(33 * one) + large_frame() +
           many_registers(one) + even(5 * one) + (int)by_value(one).parts[2] +
           (int)by_value_somewhere(one).parts[1];
    for (int i = 0; i < 7; i++)
        sink = dispatch(i * one) + shrink_wrapped(i * one);
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    char text[32];
    sink = snprintf(text, sizeof text, "%d %s", sink, "x") + (int)time(NULL);
    take_signals();
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    fork_briefly();
    ends_with_call(one - 1);
}
