#include "measure.h"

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

void print_results(const char *work, const char *unit, series *all, size_t count) {
    printf("\n%s\n", work);
    for (size_t i = 0; i < count; i++) {
        double *times = all[i].times;
        qsort(times, ROUNDS, sizeof *times, ascending);
        double median = times[ROUNDS / 2], spread = times[3 * ROUNDS / 4] - times[ROUNDS / 4];
        printf("  %-34s %9.2f %-14s +-%2.0f%% %8.2fx\n", all[i].name, median, unit,
               50 * spread / median, median / all[0].times[ROUNDS / 2]);
    }
    (void)fflush(stdout);
}

void require(bool holds, const char *what) {
    if (holds)
        return;
    (void)fprintf(stderr, "bench: this does not hold: %s\n", what);
    exit(1);
}
