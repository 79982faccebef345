#include "measure.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(const double *sorted) {
    return sorted[ROUNDS / 2];
}

static double mean_of(const double *times) {
    double sum = 0;
    for (size_t round = 0; round < ROUNDS; round++)
        sum += times[round];
    return sum / ROUNDS;
}

static void print(const char *work, const char *unit, series *all, size_t count,
                  double (*middle)(const double *sorted)) {
    printf("\n%s\n", work);
    for (size_t i = 0; i < count; i++) {
        double *times = all[i].times;
        qsort(times, ROUNDS, sizeof *times, ascending);
        double spread = times[3 * ROUNDS / 4] - times[ROUNDS / 4];
        printf("  %-34s %9.2f %-14s +-%2.0f%% %8.2fx\n", all[i].name, middle(times), unit,
               50 * spread / middle(times), middle(times) / middle(all[0].times));
    }
    (void)fflush(stdout);
}

void print_results(const char *work, const char *unit, series *all, size_t count) {
    print(work, unit, all, count, median_of);
}

void print_means(const char *work, const char *unit, series *all, size_t count) {
    print(work, unit, all, count, mean_of);
}

const char *workload_name(void) {
    const char *name = getenv("BENCH_NAME");
    return name ? name : program_invocation_short_name;
}

void require(bool holds, const char *what) {
    if (holds)
        return;
    (void)fprintf(stderr, "bench: this does not hold: %s\n", what);
    exit(1);
}
