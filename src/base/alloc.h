/* The heap, and arrays that grow on it. Every allocation of the library goes through here or
 * through usp_pages_alloc, so that tests can fail each in turn, and out_of_memory.h sees them.
 */
#ifndef USP_BASE_ALLOC_H
#define USP_BASE_ALLOC_H

#include "base/compiler.h"

/* Zeroed. NULL on failure or overflow. */
void *usp_alloc(size_t count, size_t size);

/* Leaves `block` alone on failure. */
void *usp_realloc(void *block, size_t count, size_t size);

void usp_free(void *block);

char *usp_strdup(const char *string);

/* An allocated string, or NULL. */
char *usp_format_string(const char *format, ...) USP_PRINTF(1, 2);

/* Declares a growing array. Zero is empty; usp_free(vector.items) frees it. */
#define USP_VECTOR(type) \
    struct { \
        type *items; \
        size_t count; \
        size_t capacity; \
    }

/* Appends a value; false if there is no memory. `vector` is evaluated more than once. */
#define usp_vector_push(vector, ...) \
    (usp_vector_reserve(vector, 1) && ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))

/* Makes room for `extra` more items. */
#define usp_vector_reserve(vector, extra) \
    ((vector)->capacity - (vector)->count >= (extra) || \
     usp_grow(&(vector)->items, &(vector)->capacity, (vector)->count, extra, \
              sizeof *(vector)->items))

bool usp_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size);

#endif
