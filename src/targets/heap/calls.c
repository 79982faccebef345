/* The calls for custom allocators. The heap library supplies the hook when it is preloaded. */
#include <unspool/heap.h>

#ifdef __ELF__
void usp_heap_hook(const char *heap, const void *block, size_t size, int is_new);
#pragma weak usp_heap_hook
#else
static void (*const usp_heap_hook)(const char *, const void *, size_t, int) = NULL;
#endif

void usp_heap_allocated(const char *heap, const void *block, size_t size) {
    if (usp_heap_hook)
        usp_heap_hook(heap, block, size, 1);
}

void usp_heap_freed(const char *heap, const void *block) {
    if (usp_heap_hook)
        usp_heap_hook(heap, block, 0, 0);
}
