/* The file in which libbench_sampler hands stack copies to bench_captured: a header, then samples.
 */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <unspool/unspool.h>

enum { MOST_MODULES = 64, MOST_SAMPLES = 4000, STACK_BYTES = 65536 };

typedef struct samples_header {
    uint64_t module_count, sample_count;
    struct {
        uint64_t base, length;
        char path[256];
    } modules[MOST_MODULES];
} samples_header;

/* Its stack follows it, padded to whole words. */
typedef struct sample {
    usp_registers registers;
    uint64_t stack_address, stack_size;
} sample;

#endif
