/* Things to profile, chosen by the first argument. */
#include "workload.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

/* Work is measured in the thread's own time, so that any processor gives as many samples. */
KEPT static long milliseconds_used(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

#define FOR_MILLISECONDS(count) \
    for (long end = milliseconds_used() + (count); milliseconds_used() < end;)

KEPT static void spin(void) {
    FOR_MILLISECONDS(150) {
        for (int i = 0; i < 50; i++)
            seventy();
    }
}

KEPT static void *in_thread(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    spin();
    return unused;
}

KEPT static void in_fork(void) {
    spin();
    _exit(0);
}

KEPT static void after_exec(void) {
    spin();
    sink++;
}

KEPT static int family(char *self) {
    pthread_t thread;
    if (!fork())
        in_fork();
    if (!fork())
        _exit(execl(self, self, "exec", (char *)NULL));
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    while (wait(NULL) > 0) {
    }
    return 7;
}

static void *do_nothing(void *unused) {
    return unused;
}

/* Much of this thread's time goes to the clone system call. */
KEPT static void create_threads(void) {
    FOR_MILLISECONDS(300) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, do_nothing, NULL) == 0)
            pthread_join(thread, NULL);
    }
}

KEPT static void descend(int depth) {
    volatile char locals[512];
    locals[0] = 0;
    depth ? descend(depth - 1) : spin();
    sink += locals[0];
}

/* Stopping a thread makes epoll_wait fail, and so ends this. */
KEPT static void wait_for_reply(void) {
    struct epoll_event event;
    int poller = epoll_create1(0);
    puts("ready");
    fflush(stdout);
    sink += epoll_wait(poller, &event, 1, 30000);
}

KEPT static int tiny(int n) {
    return n < 2 ? n : tiny(n - 1) + tiny(n - 2);
}

KEPT static void call_tiny(void) {
    FOR_MILLISECONDS(150) {
        sink = tiny(30);
    }
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (!strcmp(mode, "family"))
        return family(words[0]);
    if (!strcmp(mode, "exec"))
        after_exec();
    else if (!strcmp(mode, "threads"))
        create_threads();
    else if (!strcmp(mode, "deep"))
        descend(40);
    else if (!strcmp(mode, "hang"))
        wait_for_reply();
    else if (!strcmp(mode, "calls"))
        call_tiny();
    else
        work_for_a_second();
    return 0;
}
