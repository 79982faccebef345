#include "base/arena.h"

#include "base/alloc.h"
#include "base/os.h"

#include <string.h>

enum { ALIGNMENT = 16, FIRST_BLOCK = 1024, LARGEST_SHARED_BLOCK = 1 << 20 };

typedef struct usp_arena_block {
    _Alignas(ALIGNMENT) struct usp_arena_block *next;
    size_t size;
} usp_arena_block;

/* Small blocks for arenas that avoid malloc come from here while it lasts, and are not reused. It
 * spares start-up two system calls and two pages for each module of the process. */
static _Alignas(ALIGNMENT) uint8_t reserve[256 * 1024];
static atomic_size_t reserve_used;

static void *block_without_malloc(size_t size) {
    if (size <= sizeof reserve / 16 && atomic_load(&reserve_used) < sizeof reserve) {
        size_t start = atomic_fetch_add(&reserve_used, size);
        if (start + size <= sizeof reserve)
            return reserve + start;
    }
    return usp_pages_alloc(size);
}

static bool add_block(usp_arena *arena, size_t needed) {
    if (arena->is_fixed)
        return false;
    size_t size = FIRST_BLOCK;
    if (arena->blocks)
        size = usp_clamp(2 * (uint64_t)arena->blocks->size, LARGEST_SHARED_BLOCK);
    size = (size_t)usp_max(size, needed + sizeof(usp_arena_block));
    usp_arena_block *block = arena->avoids_malloc ? block_without_malloc(size) : usp_alloc(size, 1);
    if (!block)
        return false;
    block->next = arena->blocks;
    block->size = size;
    arena->blocks = block;
    arena->next = (uint8_t *)(block + 1);
    arena->left = size - sizeof *block;
    USP_POISON(arena->next, arena->avoids_malloc ? 0 : arena->left);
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
    USP_UNPOISON(memory, count * size);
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
        if (!freed.avoids_malloc)
            usp_free(block);
        else if ((uintptr_t)block - (uintptr_t)reserve >= sizeof reserve)
            usp_pages_free(block, block->size);
    }
}
