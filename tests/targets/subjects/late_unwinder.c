/* late_unwinder LIBUNSPOOL: loads the library, and takes a thread's first sample inside malloc. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);

static size_t (*walk)(void **pcs, size_t capacity);
static _Thread_local volatile int samples_next, is_sampling;
static size_t frames, allocations;

static void on_sample(int signal) {
    (void)signal;
    void *pcs[64];
    is_sampling = 1;
    frames = walk(pcs, 64);
    is_sampling = 0;
}

void *malloc(size_t size) {
    allocations += (size_t)is_sampling;
    if (samples_next) {
        samples_next = 0;
        (void)raise(SIGPROF);
    }
    return __libc_malloc(size);
}

static void *allocate(void *unused) {
    (void)unused;
    samples_next = 1;
    void *volatile block = malloc(1);
    return block;
}

int main(int count, char **words) {
    void *library = count > 1 ? dlopen(words[1], RTLD_LAZY) : NULL;
    if (!library || ((int (*)(void))dlsym(library, "usp_self_init"))() != 0)
        return 1;
    walk = (size_t(*)(void **, size_t))dlsym(library, "usp_backtrace");
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_sample}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, allocate, NULL);
    pthread_join(thread, NULL);
    printf("%zu %zu\n", frames, allocations);
    return 0;
}
