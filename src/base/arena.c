#include "base/arena.h"

#include "base/alloc.h"
#include "base/os.h"

#include <string.h>

enum { ALIGNMENT = 16, FIRST_HEAP_BLOCK = 1024, PAGE = 4096, LARGEST_SHARED_BLOCK = 1 << 20 };

typedef struct usp_arena_block {
    _Alignas(ALIGNMENT) struct usp_arena_block *next;
    size_t size;
} usp_arena_block;

static bool add_block(usp_arena *arena, size_t needed) {
    size_t size = arena->avoids_malloc ? PAGE : FIRST_HEAP_BLOCK;
    if (arena->blocks)
        size = usp_clamp(2 * (uint64_t)arena->blocks->size, LARGEST_SHARED_BLOCK);
    size = (size_t)usp_max(size, needed + sizeof(usp_arena_block));
    usp_arena_block *block = arena->avoids_malloc ? usp_pages_alloc(size) : usp_alloc(size, 1);
    if (!block)
        return false;
    block->next = arena->blocks;
    block->size = size;
    arena->blocks = block;
    arena->next = (uint8_t *)(block + 1);
    arena->left = size - sizeof *block;
    return true;
}

void *usp_arena_alloc(usp_arena *arena, size_t count, size_t size) {
    if (size && count > PTRDIFF_MAX / 2 / size)
        return NULL;
    size_t needed = (size_t)usp_align_up(usp_max(count * size, 1), ALIGNMENT);
    if (needed > arena->left && !add_block(arena, needed))
        return NULL;
    void *memory = arena->next;
    arena->next += needed;
    arena->left -= needed;
    return memory;
}

char *usp_arena_text(usp_arena *arena, const void *text, size_t length) {
    char *copy = usp_arena_alloc(arena, length + 1, 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *usp_arena_string(usp_arena *arena, const char *string) {
    return usp_arena_text(arena, string, string ? strlen(string) : 0);
}

void usp_arena_free(usp_arena *arena) {
    usp_arena freed = *arena;
    *arena = (usp_arena){.avoids_malloc = freed.avoids_malloc};
    for (usp_arena_block *block = freed.blocks, *next; block; block = next) {
        next = block->next;
        if (freed.avoids_malloc)
            usp_pages_free(block, block->size);
        else
            usp_free(block);
    }
}
