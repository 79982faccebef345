/* Hashing. Async-signal-safe. */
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

/* FNV-1a. Files in the download cache are named by it, so it must not change. */
static inline uint64_t usp_hash_string(const char *string) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *string; string++)
        hash = (hash ^ (uint8_t)*string) * 0x100000001b3;
    return hash;
}

#endif
