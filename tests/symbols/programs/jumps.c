/* Waits in `leaf`, which it reaches by two tail calls, or with an argument by one of two ways. */
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
volatile int state;

KEEP int leaf(int value) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    char byte;
    return (int)read(0, &byte, 1) + value; /* leaf */
}

KEEP int middle(int value) {
    return leaf(value + state); /* middle */
}

KEEP int outer(int value) {
    return middle(value * state); /* outer */
}

KEEP int either(int value) {
    return state ? middle(value) : outer(value + 1);
}

int main(int count, char **words) {
    (void)words;
    if (count > 1)
        return either(count) + 2;
    return outer(count) + 1; /* main */
}
