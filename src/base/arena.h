/* Memory that is freed all at once. Not thread-safe. */
#ifndef USP_BASE_ARENA_H
#define USP_BASE_ARENA_H

#include "base/compiler.h"

/* Zero is an empty arena on the heap. */
typedef struct usp_arena {
    struct usp_arena_block *blocks;
    uint8_t *next;
    size_t left;
    bool avoids_malloc; /* Take pages from the system, as code in a malloc hook must. */
    bool is_fixed;      /* Fail rather than grow. */
} usp_arena;

/* An async-signal-safe arena over zeroed, aligned storage. It needs no freeing. */
static inline usp_arena usp_arena_over(void *storage, size_t size) {
    return (usp_arena){.next = storage, .left = size, .is_fixed = true};
}

/* Zeroed and aligned for any type. NULL on failure or overflow. */
void *usp_arena_alloc(usp_arena *arena, size_t count, size_t size);

/* A terminated copy of `length` bytes. */
char *usp_arena_text(usp_arena *arena, const void *text, size_t length);

/* A copy of `string`; NULL copies as "". */
char *usp_arena_string(usp_arena *arena, const char *string);

/* The arena itself may live in its own memory. */
void usp_arena_free(usp_arena *arena);

#endif
