/* Prints its parent's memory after a few children have exited, and after many. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void fork_and_print(int count) {
    for (int i = 1; i <= count; i++) {
        if (!vfork())
            _exit(0);
        wait(NULL);
        if (i % 100 == 0) /* So that events do not pile up. */
            usleep(5000);
    }
    usleep(200000);
    char text[128];
    (void)snprintf(text, sizeof text, "/proc/%d/status", getppid());
    FILE *status = fopen(text, "r");
    while (status && fgets(text, sizeof text, status))
        if (strstr(text, "RssAnon"))
            (void)fputs(text, stdout);
}

int main(void) {
    fork_and_print(3000);
    fork_and_print(10000);
    return 0;
}
