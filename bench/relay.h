#ifndef BENCH_RELAY_H
#define BENCH_RELAY_H

typedef struct link_in_chain {
    void (*follow)(const struct link_in_chain *rest);
} link_in_chain;

void follow(const link_in_chain *chain);

#endif
