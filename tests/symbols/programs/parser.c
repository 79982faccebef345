/* Freestanding, so it links for any system. Tests find lines by the comments that mark them. */
#define KEEP __attribute__((noinline))

volatile int input[64];

static inline __attribute__((always_inline)) int peek(int at) {
    return input[at & 63]; /* peek */
}

static inline __attribute__((always_inline)) int token(int at) {
    return peek(at) * 3; /* token */
}

static KEEP int hidden(int at) {
    int sum = 0;
    while (at--)
        sum += input[at & 63] ^ at;
    return sum;
}

KEEP int parse(int at) {
    int first = token(at); /* parse */
    return first + hidden(first) + hidden(at);
}

int main(void) {
    return parse(input[0]) + 1; /* main */
}
