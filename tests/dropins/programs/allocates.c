/* Allocates, and then spins, at the end of known chains of calls. */
#include <stdlib.h>
#include <time.h>

#define KEPT __attribute__((noinline))

void *volatile kept;
volatile unsigned sink;

KEPT void inner(size_t size) {
    kept = malloc(size);
}

KEPT void outer(int depth) {
    depth ? outer(depth - 1) : inner(1000);
    sink++;
}

KEPT void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        for (int i = 0; i < 1000000; i++)
            sink++;
}

int main(int count, char **words) {
    (void)words;
    for (int i = 0; i < 100; i++)
        outer(i % 5);
    if (count > 1)
        spin();
    return sink == 0;
}
