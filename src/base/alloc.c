#include "base/alloc.h"

#include "base/out_of_memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *usp_alloc(size_t count, size_t size) {
    return usp_note_allocation(count && size ? calloc(count, size) : calloc(1, 1));
}

void *usp_realloc(void *block, size_t count, size_t size) {
    if (size && count > PTRDIFF_MAX / size)
        return NULL;
    size_t bytes = count * size;
    return usp_note_allocation(realloc(block, bytes ? bytes : 1));
}

void usp_free(void *block) {
    free(block);
}

char *usp_strdup(const char *string) {
    return usp_format_string("%s", string);
}

char *usp_format_string(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *string = length < 0 ? NULL : usp_alloc((size_t)length + 1, 1);
    if (!string)
        return NULL;
    va_start(arguments, format);
    (void)vsnprintf(string, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return string;
}

bool usp_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_size) {
    if (extra > SIZE_MAX / 2 - count)
        return false;
    size_t wanted = (size_t)usp_max(usp_max(count + extra, 2 * (uint64_t)*capacity), 8);
    void *block;
    memcpy(&block, items, sizeof block);
    block = usp_realloc(block, wanted, item_size);
    if (!block)
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = wanted;
    return true;
}
