/* Sixteen threads that churn the heap, and each leak from malloc and from a pool. */
#include "heap_profiler.h"

#include <pthread.h>
#include <stdlib.h>

#define KEPT __attribute__((noipa))

static void *volatile last;

KEPT static void planted_leak(void) {
    last = realloc(malloc(10), 123);
}

KEPT static void pool_leak(char *pool) {
    heap_profiler_allocated(pool, pool, 40);
    heap_profiler_allocated(pool, pool + 40, 24);
    heap_profiler_freed(pool, pool + 40);
    last = pool;
}

KEPT static void churn(size_t size) {
    void *volatile block = calloc(size, 3);
    free(realloc(block, size + 1));
}

static void *run(void *unused) {
    char *pool = malloc(64);
    pool_leak(pool);
    free(pool);
    for (size_t i = 0; i < 10000; i++) {
        churn(i % 700);
        if (i % 100 == 0)
            planted_leak();
    }
    return unused;
}

int main(void) {
    pthread_t threads[16];
    for (int i = 0; i < 16; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (int i = 0; i < 16; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
