/* A heap profiler for LD_PRELOAD on glibc. At exit it prints the bytes that are still allocated, as
 * folded stacks, to the file that HEAP_PROFILE names or else to standard error. */
#include "heap_profiler.h"
#include "print_counts.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

typedef struct allocation {
    struct allocation *next;
    const void *heap, *block;
    size_t size;
    uint32_t stack;
} allocation;

enum { BUCKETS = 1 << 20, LOCKS = 64 };

static usp_stack_table *stacks;
static _Atomic uint64_t live_bytes[MAX_STACKS + 1];
static allocation *buckets[BUCKETS];
static pthread_mutex_t locks[LOCKS];
static atomic_bool is_recording;

static size_t bucket_of(const void *block) {
    return (uintptr_t)block / 16 % BUCKETS;
}

static void keep(allocation *entry) {
    size_t bucket = bucket_of(entry->block);
    live_bytes[entry->stack] += entry->size;
    pthread_mutex_lock(&locks[bucket % LOCKS]);
    entry->next = buckets[bucket];
    buckets[bucket] = entry;
    pthread_mutex_unlock(&locks[bucket % LOCKS]);
}

static allocation *take(const void *heap, const void *block) {
    size_t bucket = bucket_of(block);
    pthread_mutex_lock(&locks[bucket % LOCKS]);
    allocation **link = &buckets[bucket];
    while (*link && ((*link)->block != block || (*link)->heap != heap))
        link = &(*link)->next;
    allocation *entry = *link;
    if (entry) {
        *link = entry->next;
        live_bytes[entry->stack] -= entry->size;
    }
    pthread_mutex_unlock(&locks[bucket % LOCKS]);
    return entry;
}

/* Walking and interning allocate nothing, so this needs no guard against recursion. Inlined, so
 * that exactly one frame is this library's, which is left out. */
__attribute__((always_inline)) static inline void *note(const void *heap, const void *block,
                                                        size_t size) {
    allocation *entry = block && is_recording ? __libc_malloc(sizeof *entry) : NULL;
    if (entry) {
        void *pcs[MAX_DEPTH];
        size_t depth = usp_backtrace(pcs, MAX_DEPTH);
        depth -= depth > 0;
        memmove((void *)pcs, (void *)(pcs + 1), depth * sizeof *pcs);
        *entry = (allocation){NULL, heap, block, size,
                              usp_stack_table_intern_pointers(stacks, pcs, depth)};
        keep(entry);
    }
    return (void *)block;
}

void heap_profiler_allocated(const void *heap, const void *block, size_t size) {
    note(heap, block, size);
}

void heap_profiler_freed(const void *heap, const void *block) {
    __libc_free(take(heap, block));
}

void *malloc(size_t size) {
    return note(NULL, __libc_malloc(size), size);
}

void *calloc(size_t count, size_t size) {
    return note(NULL, __libc_calloc(count, size), count * size);
}

void *memalign(size_t alignment, size_t size) {
    return note(NULL, __libc_memalign(alignment, size), size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return note(NULL, __libc_memalign(alignment, size), size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return EINVAL;
    *block = note(NULL, __libc_memalign(alignment, size), size);
    return *block ? 0 : ENOMEM;
}

/* A block is forgotten before it is freed, since another thread may get its address at once. */
void free(void *block) {
    __libc_free(block ? take(NULL, block) : NULL);
    __libc_free(block);
}

void *realloc(void *block, size_t size) {
    allocation *old = block ? take(NULL, block) : NULL;
    void *moved = __libc_realloc(block, size);
    if (old && !moved && size)
        keep(old);
    else
        __libc_free(old);
    return note(NULL, moved, size);
}

static void lock_all(void) {
    for (size_t i = 0; i < LOCKS; i++)
        pthread_mutex_lock(&locks[i]);
}

static void unlock_all(void) {
    for (size_t i = 0; i < LOCKS; i++)
        pthread_mutex_unlock(&locks[i]);
}

__attribute__((constructor)) static void start(void) {
    usp_stack_table_options room = {.size = sizeof room, .max_stacks = MAX_STACKS};
    pthread_atfork(lock_all, unlock_all, unlock_all);
    is_recording =
        usp_self_init() == USP_OK && usp_stack_table_create(&room, &stacks, NULL) == USP_OK;
}

__attribute__((destructor)) static void finish(void) {
    const char *path = getenv("HEAP_PROFILE");
    if (!atomic_exchange(&is_recording, false))
        return;
    FILE *stream = path ? fopen(path, "we") : stderr;
    if (!stream || print_counts(stream, stacks, live_bytes, USP_FRAME_AFTER_CALL) || fflush(stream))
        perror("heap profiler");
}
