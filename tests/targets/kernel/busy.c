/* Spends CPU time in each kind of place that a kernel has a hand in. With "loop" it never ends.
 * With "exit" it does at once, so that all of its time is the loader's. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#define KEPT __attribute__((noipa))

static volatile unsigned sink;

static long milliseconds_used(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

KEPT static void compute(void) {
    for (int i = 0; i < 100; i++)
        sink = sink * sink + 1;
}

KEPT static void read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sink += (unsigned)now.tv_nsec;
}

KEPT static void repeat(void (*work)(void)) {
    for (long end = milliseconds_used() + 200; milliseconds_used() < end;)
        for (int i = 0; i < 1000; i++)
            work();
}

KEPT static void in_handler(int signal) {
    repeat(compute);
    sink += (unsigned)signal;
}

KEPT static void take_signal(void) {
    sink += (unsigned)raise(SIGUSR1);
}

KEPT static void *in_thread(void *unused) {
    repeat(read_clock);
    return unused;
}

KEPT static void start_children(char *program) {
    for (int i = 0; i < 10; i++) {
        pid_t child;
        if (posix_spawn(&child, program, NULL, NULL, (char *[]){program, "exit", NULL},
                        (char *[]){"LD_BIND_NOW=1", NULL}) ||
            waitpid(child, NULL, 0) != child)
            abort();
    }
}

int main(int count, char **words) {
    pthread_t thread;
    if (count > 1 && !strcmp(words[1], "exit"))
        return 0;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    do {
        take_signal();
        if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL))
            abort();
    } while (count > 1);
    start_children(words[0]);
    return 0;
}
