/* A library whose inner function only its file's symbol table can name. */
static volatile int after;

__attribute__((noinline)) static void INNER(void (*then)(void)) {
    then();
    after += WEIGHT;
}

void enter(void (*then)(void)) {
    INNER(then);
    after++;
}
