/* Stacks that the kernel's copy does not hold, and children. The argument says which. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PLANTED __attribute__((noinline, noclone, no_icf))

static volatile unsigned long turns;

static PLANTED void spin_a(long ms) {
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int i = 0; i < 20000; i++)
            turns++;
}

static PLANTED void spin_b(long ms) {
    spin_a(ms);
    turns++;
}

static PLANTED void with_idle_buffer(void) {
    volatile char line[32768];
    line[0] = 1;
    spin_a(400);
    turns += line[0];
}

static PLANTED void descend(int levels, void (*spin)(long), long ms) {
    volatile char pad[1000];
    memset((char *)pad, 0, sizeof pad);
    if (levels)
        descend(levels - 1, spin, ms);
    else
        spin(ms);
    turns += pad[0];
}

/* The far end of the stack is all that tells these two apart, but for the last frames. */
static PLANTED void outer_a(long ms) {
    descend(200, spin_a, ms);
    turns++;
}

static PLANTED void outer_b(long ms) {
    descend(200, spin_b, ms);
    turns++;
}

int main(int count, char **words) {
    const char *which = words[count - 1];
    if (strcmp(which, "buffer") == 0)
        with_idle_buffer();
    if (strcmp(which, "steady") == 0)
        outer_a(800);
    for (int i = 0; strcmp(which, "changing") == 0 && i < 60; i++) {
        outer_a(i % 60 ? 2 : 250);
        outer_b(i % 60 == 30 ? 250 : 2);
    }
    if (strcmp(which, "orphan") == 0 && !fork()) {
        close(1), close(2);
        usleep(500000);
        free(strdup(which));
        spin_b(300);
    } else if (strcmp(which, "orphan") == 0) {
        usleep(200000);
    }
    return 0;
}
