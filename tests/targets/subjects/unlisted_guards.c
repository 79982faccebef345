/* Deep threads on stacks whose guards the list of mappings does not show: set by madvise, as glibc
 * does since 2.42, or left out. Two of them block where a stop would be noticed. */
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARD_INSTALL = 102, GUARD = 1 << 16, STACK = 8 << 20, THREADS = 4 };

__attribute__((noipa)) static int descend(int depth, long kind) {
    volatile char locals[100000];
    struct epoll_event event;
    locals[0] = 0;
    if (depth)
        descend(depth - 1, kind);
    else if (kind % 2)
        pause();
    else
        epoll_wait(epoll_create1(0), &event, 1, -1);
    return locals[0];
}

static void *start(void *kind) {
    return (void *)(long)descend(30, (long)kind);
}

int main(void) {
    char *all = mmap(NULL, THREADS * (STACK + GUARD), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long kind = 0; kind < THREADS; kind++, all += STACK + GUARD) {
        if (kind < 2)
            madvise(all, GUARD, GUARD_INSTALL); /* Older kernels refuse. */
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, all + GUARD, STACK);
        pthread_create(&thread, &attributes, start, (void *)kind);
    }
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
