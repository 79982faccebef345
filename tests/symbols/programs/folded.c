volatile int counter;

/* Large, so that the addresses which it is left with, counted from 0, reach into live code. */
#define TEN(x) x x x x x x x x x x
void dropped(void) {
    TEN(TEN(TEN(counter++;)))
}

__attribute__((noinline)) int apples(int count) {
    return count * 17 + counter;
}

__attribute__((noinline)) int pears(int count) {
    return count * 17 + counter;
}

int main(void) {
    return apples(counter) + pears(counter);
}
