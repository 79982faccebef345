/* Exchanging structs that begin with their size, with callers of any age. */
#ifndef USP_BASE_SIZED_H
#define USP_BASE_SIZED_H

#include "base/bytes.h"

/* Copies the caller's struct, which may be NULL or shorter than ours; the rest becomes zero. */
static inline void usp_sized_read(void *ours, size_t our_size, const void *theirs) {
    if (theirs && usp_load32(theirs) >= our_size) {
        memcpy(ours, theirs, our_size);
        return;
    }
    memset(ours, 0, our_size);
    if (theirs)
        memcpy(ours, theirs, usp_load32(theirs));
}

/* Fills the caller's struct as far as both know it, and keeps its `size`. */
static inline void usp_sized_write(void *theirs, const void *ours, size_t our_size) {
    size_t size = usp_clamp(usp_load32(theirs), our_size);
    if (size > sizeof(uint32_t))
        memcpy((char *)theirs + sizeof(uint32_t), (const char *)ours + sizeof(uint32_t),
               size - sizeof(uint32_t));
}

#endif
