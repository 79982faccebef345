/* Showing the blocks of a custom allocator to `unspool record --heap`. */
#ifndef UNSPOOL_HEAP_H
#define UNSPOOL_HEAP_H

#include <unspool/export.h>

/* Unless the process is being recorded, these return at once. They need no init, may be called
 * with the allocator's locks held, and keep errno.
 *
 * `heap` is the name under which the blocks are reported, of which 47 bytes count. A process can
 * have 62 heaps besides "malloc" and "mmap". Report a block after it is allocated, and before it is
 * freed. A NULL `block` is ignored, and so is freeing one that was not reported. */
USP_API void usp_heap_allocated(const char *heap, const void *block, size_t size);
USP_API void usp_heap_freed(const char *heap, const void *block);

#endif
