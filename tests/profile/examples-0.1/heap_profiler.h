/* For an allocator of the program's own to report its blocks. The functions are weak: call them
 * only if they are not NULL, and the program runs without the profiler too. */
#ifndef EXAMPLES_HEAP_PROFILER_H
#define EXAMPLES_HEAP_PROFILER_H

#include <stddef.h>

/* `heap` tells allocators apart, whose blocks may lie inside one another's. malloc's is NULL. */
__attribute__((weak)) void heap_profiler_allocated(const void *heap, const void *block,
                                                   size_t size);
__attribute__((weak)) void heap_profiler_freed(const void *heap, const void *block);

#endif
