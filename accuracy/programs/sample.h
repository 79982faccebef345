/* What a sampler writes for each sample. accuracy/sampled.py reads it. */
#ifndef ACCURACY_SAMPLE_H
#define ACCURACY_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_REGISTERS = 33, MAX_FRAMES = 512, MAX_MODULES = 128 };

/* The file has this, the frames, the modules, and then the stack from the stack pointer up. */
typedef struct sample_header {
    uint64_t frame_count, module_count, stack_size;
    uint64_t registers[MAX_REGISTERS]; /* in the order of accuracy/cpus.py */
} sample_header;

typedef struct sample_module {
    uint64_t base, size;
    char name[112];
} sample_module;

typedef struct sample {
    sample_header header;
    uint64_t frames[MAX_FRAMES];
    sample_module modules[MAX_MODULES];
} sample;

/* False for an address that was seen before, and for a few that share its bit. */
static inline bool is_first_visit(uint64_t pc) {
    enum { HASH_BITS = 24 };
    static uint8_t seen[(1 << HASH_BITS) / 8];
    uint64_t hash = pc * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS);
    unsigned bit = 1u << hash % 8;
    bool is_first = !(seen[hash / 8] & bit);
    seen[hash / 8] |= bit;
    return is_first;
}

#endif
