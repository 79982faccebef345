/* Threads that mostly wait, chosen by the first argument. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static atomic_int disturbances;
static char large[1 << 20];

static long microseconds_used(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

KEPT static void compute(void) {
    for (volatile int i = 0; i < 300000; i++) {
    }
}

KEPT static void copy_in_kernel(void) {
    static int zeros;
    zeros = zeros ? zeros : open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 8; i++)
        disturbances += read(zeros, large, sizeof large) < 0;
}

KEPT static void alternate(void (*work)(void), const char *pause) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    while (microseconds_used() < 300000) {
        work();
        if (!strcmp(pause, "sleep"))
            usleep(1000);
        else if (!strcmp(pause, "poll"))
            poll(NULL, 0, 1);
        else
            disturbances += epoll_wait(poller, &event, 1, 1) != 0;
    }
}

/* None of these calls ends by itself, and a stop would end each. */
KEPT static void block(long kind) {
#ifdef VARIABLE_FRAME
    char scratch[200 * kind + 1];
    __asm__ volatile("" : : "r"(scratch) : "memory");
#endif
    int ends[2];
    struct epoll_event event;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR2);
    if (kind == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        abort();
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){999, 0}, sizeof(struct timeval));
    long result = kind == 0   ? write(ends[1], large, sizeof large)
                  : kind == 1 ? read(ends[0], large, 1)
                  : kind == 2 ? sigtimedwait(&signals, NULL, &(struct timespec){999, 0})
                              : epoll_wait(epoll_create1(0), &event, 1, -1);
    printf("call %ld gave %ld: %s\n", kind, result, strerror(errno));
    exit(1);
}

KEPT static void *start_blocking(void *kind) {
    block((long)kind);
    __asm__ volatile("");
    return NULL;
}

int main(int count, char **words) {
    if (count == 3) {
        alternate(strcmp(words[1], "kernel") ? compute : copy_in_kernel, words[2]);
        return disturbances != 0;
    }
    pthread_t thread;
    for (long kind = 0; kind < 4; kind++)
        pthread_create(&thread, NULL, start_blocking, (void *)kind);
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
