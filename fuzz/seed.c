/* Freestanding code with several kinds of frame, built into the seed binaries. */

__attribute__((noinline)) static int leaf(volatile int *values, int count) {
    return values[0] + count;
}

__attribute__((noinline)) static int framed(int count) {
    _Alignas(64) volatile int values[100];
    values[0] = values[1] = count;
    return count ? leaf(values, count) + leaf(values + 1, 2) : 0;
}

int entry(int choice, int (*other)(int)) {
    switch (other(choice)) {
    case 0:
        return framed(choice);
    case 1:
        return other(framed(1)) + choice;
    case 2:
        return leaf(&choice, 3);
    case 3:
        return other(4) * choice;
    default:
        return 0;
    }
}
