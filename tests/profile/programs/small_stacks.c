/* Allocates on coroutines that have little room above a guard page, in several threads. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { THREADS = 4, GUARD = 1 << 16, ROOM = 1536 };

static void *volatile kept;

__attribute__((noinline)) static void on_coroutine(void) {
    for (int i = 0; i < 1000; i++)
        kept = malloc(10);
    kept = mmap(NULL, GUARD, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void *work(void *unused) {
    char *pages = mmap(NULL, 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + GUARD, GUARD, PROT_READ | PROT_WRITE);
    ucontext_t here, there;
    kept = malloc(1); /* The first call sets up the thread's arena. */
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = pages + GUARD, .ss_size = ROOM};
    there.uc_link = &here;
    makecontext(&there, on_coroutine, 0);
    swapcontext(&here, &there);
    return unused;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    work(NULL);
}
