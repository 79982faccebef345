/* Freestanding code with many kinds of frame and call, built into the seed binaries. */

#define APART __attribute__((noinline))

extern int imported(int);

APART static int leaf(volatile int *values, int count) {
    return values[0] + count;
}

static inline int inner(volatile int *values) {
    return leaf(values, 3) * 5;
}

static inline int outer(volatile int *values) {
    return inner(values) + inner(values + 1);
}

APART static int realigned(int count) {
    _Alignas(64) volatile int values[100];
    values[0] = values[1] = count;
    return count ? outer(values) : 0;
}

APART static int sized_late(int count) {
    volatile int *values = __builtin_alloca((unsigned)count);
    return leaf(values, count) + 1;
}

APART static int large(int count) {
    volatile int values[3000];
    return leaf(values, count) + 1;
}

APART static int jumps(volatile int *values) {
    return leaf(values, values[1]);
}

APART double keeps_floats(double one, double other, int (*call)(int)) {
    return call(1) * one + call(2) * other;
}

int entry(int choice, int (*other)(int)) {
    switch (other(choice)) {
    case 0:
        return jumps(&choice) + 1;
    case 1:
        return other(realigned(choice)) + choice;
    case 2:
        return sized_late(choice);
    case 3:
        return imported(4) * choice;
    case 4:
        return large(choice);
    default:
        return 0;
    }
}
