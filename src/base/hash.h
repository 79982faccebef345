/* Hashing of integers. Async-signal-safe. */
#ifndef USP_BASE_HASH_H
#define USP_BASE_HASH_H

#include <stdint.h>

/* Multiplying by the golden ratio spreads every bit of a word over those above it. */
static inline uint64_t usp_hash_step(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 32;
}

/* Any of its bits will do as an index. */
static inline uint32_t usp_hash(uint64_t key) {
    return (uint32_t)(usp_hash_step(0, key) >> 32);
}

#endif
