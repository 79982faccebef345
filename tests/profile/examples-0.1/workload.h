/* Something to profile: 70% of the time goes to one function, and 30% to another. */
#ifndef EXAMPLES_WORKLOAD_H
#define EXAMPLES_WORKLOAD_H

static volatile unsigned sink;

/* Both loops are chains of multiplications in a register, whose speed never varies. Through memory
 * it does, severalfold, with what the processor predicts. */
__attribute__((noinline)) static void seventy(void) {
    unsigned value = sink;
    for (unsigned i = 0; i < 70000; i++)
        value = value * value + i;
    sink += value;
}

__attribute__((noinline)) static void thirty(void) {
    unsigned value = sink;
    for (unsigned i = 0; i < 30000; i++)
        value = value * value + i;
    sink += value;
}

/* A second at 4.5 GHz. It asks no clock: on a busy machine a thread is often preempted in that
 * call, and would be seen there. Turns differ in length, so that a timer cannot fall into step. */
__attribute__((noinline)) static void work_for_a_second(void) {
    unsigned chance = 1;
    for (int turn = 0; turn < 2500; turn++) {
        chance = chance * 1103515245 + 12345;
        for (unsigned i = 0; i <= chance >> 29; i++)
            seventy();
        for (unsigned i = 0; i <= chance >> 29; i++)
            thirty();
    }
}

#endif
