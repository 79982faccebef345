/* restless spawn|exec: a program that will not hold still. Wherever `inner` is on a stack, `outer`
 * is its caller. It prints its id, mostly sleeps, and ends with its standard input. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static char **arguments;
static volatile unsigned sink;

KEEP static void inner(void) {
    for (unsigned i = 0; i < 100000; i++)
        sink += i;
    usleep(300);
    if (strcmp(arguments[1], "exec") == 0)
        execl(arguments[0], arguments[0], "exec", "again", (char *)NULL);
    sink++;
}

KEEP static void *outer(void *unused) {
    inner();
    sink++;
    return unused;
}

int main(int count, char **words) {
    arguments = words;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (count == 2) {
        printf("%d\n", getpid());
        (void)fflush(stdout);
    }
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++)
            if (pthread_create(&threads[i], NULL, outer, NULL) != 0)
                pause(); /* Another thread's exec is under way. */
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}
