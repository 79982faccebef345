/* Timing, and printing results as ratios to a peer in the same run. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ROUNDS = 15 };

/* One contestant's time in each round. Rounds take turns, so that noise falls on all alike. */
typedef struct series {
    const char *name;
    double times[ROUNDS];
} series;

double now_ns(void);

/* Prints each median, with the spread between the quartiles and its ratio to the first. */
void print_results(const char *work, const char *unit, series *all, size_t count);

/* The same with means, where the rounds share one run and the first walks must count too. */
void print_means(const char *work, const char *unit, series *all, size_t count);

/* In a preloaded library: $BENCH_NAME, or else the program's name. */
const char *workload_name(void);

/* A walk that took longer was descheduled, and would outweigh all the rest. */
enum { DESCHEDULED_NS = 1000000 };

/* Ends the benchmark unless `holds`: a time for different frames would mean nothing. */
void require(bool holds, const char *what);

#endif
