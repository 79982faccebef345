/* Threads in calls that a stop would end, so that nothing but a pc and an sp can be had of them.
 * It exits if one of the calls returns. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

KEPT static void in_epoll(void) {
    struct epoll_event event;
    exit(epoll_wait(epoll_create1(0), &event, 1, -1));
}

/* On arm64 this stub keeps its return address in the link register. */
KEPT static void in_stub(void) {
    struct epoll_event event;
    exit((int)syscall(SYS_epoll_pwait, epoll_create1(0), &event, 1, -1, NULL, 0));
}

KEPT static void in_socket(void) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){999, 0}, sizeof(struct timeval));
    exit((int)read(ends[0], &byte, 1));
}

KEPT static void in_variable_frame(void) {
    char room[getpid() % 64 + 1];
    __asm__ volatile("" : : "r"(room) : "memory");
    in_epoll();
}

KEPT static void *run_thread(void *wait) {
    ((void (*)(void))wait)();
    return wait;
}

int main(void) {
    void (*waits[])(void) = {in_epoll, in_stub, in_socket, in_variable_frame};
    pthread_t thread;
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
        pthread_create(&thread, NULL, run_thread, (void *)waits[i]);
    return pthread_join(thread, NULL);
}
