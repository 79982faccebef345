/* A hash table from 32-bit keys to 32-bit values that are not zero. */
#ifndef USP_UNWIND_ANALYSIS_TABLE_H
#define USP_UNWIND_ANALYSIS_TABLE_H

#include "base/compiler.h"

/* Zero is empty. */
typedef struct usp_table32 {
    struct usp_table32_entry {
        uint32_t key, value;
    } *entries;
    size_t count;
    size_t capacity;
} usp_table32;

/* 0 if the key is not there. */
uint32_t usp_table32_get(const usp_table32 *table, uint32_t key);

/* False if out of memory. */
bool usp_table32_put(usp_table32 *table, uint32_t key, uint32_t value);

void usp_table32_free(usp_table32 *table);

#endif
