/* The functions that this library stands in for. Each calls the one that the program would have
 * had, so another allocator keeps working. */
#undef _FILE_OFFSET_BITS /* Or mmap would be another name for mmap64. */
#undef _TIME_BITS
#include "hooks.h"

#include "session.h"
#include "sites.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    void *(*mmap64)(void *, size_t, int, int, int, int64_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*munmap)(void *, size_t);
    int (*dlclose)(void *);
} next;

static atomic_bool is_bound;

/* While it is not 0, calls come from the allocator, and are part of one that is counted. */
static _Thread_local unsigned nesting;

uintptr_t allocator_start, allocator_size;

/* The linker defines these. */
extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char own_end[] __asm__("__etext") __attribute__((visibility("hidden")));

static inline bool is_of_the_program(const void *caller) {
    uintptr_t at = (uintptr_t)caller;
    return at - allocator_start >= allocator_size &&
           at - (uintptr_t)own_start >= (uintptr_t)own_end - (uintptr_t)own_start;
}

/* dlsym may allocate, before there is anything to allocate with. */
static _Alignas(16) char first_blocks[4096];

static void *first_block(size_t size) {
    static atomic_size_t used;
    size_t rounded = size < sizeof first_blocks ? (size + 16) / 16 * 16 : sizeof first_blocks + 1;
    size_t at = atomic_fetch_add(&used, rounded);
    return at + rounded <= sizeof first_blocks ? first_blocks + at : NULL;
}

static bool is_first_block(const void *address) {
    return (uintptr_t)address - (uintptr_t)first_blocks < sizeof first_blocks;
}

__attribute__((noinline)) bool bind_hooks(void) {
    static _Thread_local bool is_binding;
    if (atomic_load(&is_bound))
        return true;
    if (is_binding)
        return false;
    is_binding = true;
    nesting++;
#define BIND(name) (*(void **)&next.name = dlsym(RTLD_NEXT, #name))
    BIND(malloc), BIND(calloc), BIND(realloc), BIND(free);
    BIND(mmap), BIND(mmap64), BIND(mremap), BIND(munmap), BIND(dlclose);
    BIND(memalign), BIND(aligned_alloc), BIND(posix_memalign), BIND(valloc), BIND(pvalloc);
    atomic_store(&is_bound, true);
    bind_launchers();
    bind_operators();
    nesting--;
    is_binding = false;
    return true;
}

static inline bool is_ready(void) {
    return atomic_load_explicit(&is_bound, memory_order_acquire) || bind_hooks();
}

/* Binding takes the loader's lock, so it is best done before the program has threads. */
__attribute__((constructor)) static void bind_early(void) {
    bind_hooks();
}

/* Ends a call of the allocator, which began with `nesting++`. */
static inline __attribute__((always_inline)) void *counted(void *address, size_t size) {
    if (!--nesting && is_of_the_program(__builtin_return_address(0)))
        note_allocated(NULL, address, size);
    return address;
}

#define ALLOCATE(call, size) \
    (is_ready() ? (nesting++, counted(next.call, size)) : first_block(size))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT void *malloc(size_t size) {
    return ALLOCATE(malloc(size), size);
}

EXPORT void *calloc(size_t count, size_t size) {
    return ALLOCATE(calloc(count, size), count * size);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return ALLOCATE(memalign(alignment, size), size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return ALLOCATE(aligned_alloc(alignment, size), size);
}

EXPORT void *valloc(size_t size) {
    return ALLOCATE(valloc(size), size);
}

#ifdef __GLIBC__
EXPORT void *pvalloc(size_t size) {
    return ALLOCATE(pvalloc(size), size);
}
#endif

EXPORT int posix_memalign(void **address, size_t alignment, size_t size) {
    if (!is_ready())
        return ENOMEM;
    nesting++;
    int problem = next.posix_memalign(address, alignment, size);
    counted(problem ? NULL : *address, size);
    return problem;
}

EXPORT void free(void *address) {
    if (!address || is_first_block(address) || !is_ready())
        return;
    if (!nesting)
        note_freed(NULL, address);
    nesting++;
    next.free(address);
    nesting--;
}

EXPORT void *realloc(void *address, size_t size) {
    if (is_first_block(address) || !is_ready()) {
        size_t most = address ? (size_t)(first_blocks + sizeof first_blocks - (char *)address) : 0;
        void *moved = malloc(size);
        return moved && most ? memmove(moved, address, size < most ? size : most) : moved;
    }
    block old = nesting ? (block){0} : note_freed(NULL, address);
    nesting++;
    void *moved = counted(next.realloc(address, size), size);
    if (!moved && size)
        note_kept(old);
    return moved;
}

typedef struct {
    void *address, *target, *result;
    size_t size, new_size;
    int protection, flags, file;
    int64_t offset;
} request;

/* A file's pages are not the heap, and neither is address space that is only reserved. */
static bool takes_memory(const request *call) {
    return (call->flags & MAP_ANONYMOUS) && call->protection != PROT_NONE;
}

static void make_mapping(void *context, mapping_change *change) {
    request *call = context;
    call->result = next.mmap64 ? next.mmap64(call->address, call->size, call->protection,
                                             call->flags, call->file, call->offset)
                               : next.mmap(call->address, call->size, call->protection, call->flags,
                                           call->file, (off_t)call->offset);
    if (call->result != MAP_FAILED)
        *change = (mapping_change){.new_address = (uintptr_t)call->result,
                                   .new_size = call->size,
                                   .is_counted = takes_memory(call)};
}

static void move_mapping(void *context, mapping_change *change) {
    request *call = context;
    call->result =
        next.mremap(call->address, call->size, call->new_size, call->flags, call->target);
    if (call->result != MAP_FAILED)
        *change = (mapping_change){(uintptr_t)call->address, (uintptr_t)call->result, call->size,
                                   call->new_size, false};
}

static void remove_mapping(void *context, mapping_change *change) {
    request *call = context;
    call->result = next.munmap(call->address, call->size) == 0 ? NULL : MAP_FAILED;
    if (call->result != MAP_FAILED)
        *change = (mapping_change){.old_address = (uintptr_t)call->address, .old_size = call->size};
}

static void *change_mappings(void (*make)(void *, mapping_change *), request call, bool matters,
                             bool needs_stack, const void *caller) {
    if (!is_ready())
        return MAP_FAILED;
    if (nesting || !matters || !is_of_the_program(caller))
        make(&call, &(mapping_change){0});
    else
        note_mapping(make, &call, needs_stack);
    return call.result;
}

static void *map(request call, const void *caller) {
    return change_mappings(make_mapping, call, takes_memory(&call) || (call.flags & MAP_FIXED),
                           takes_memory(&call), caller);
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    request call = {address, .size = size, .protection = protection, flags, file, offset};
    return map(call, __builtin_return_address(0));
}

#ifdef __GLIBC__
EXPORT void *mmap64(void *address, size_t size, int protection, int flags, int file,
                    off64_t offset) {
    request call = {address, .size = size, .protection = protection, flags, file, offset};
    return map(call, __builtin_return_address(0));
}
#endif

EXPORT void *mremap(void *address, size_t size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *target = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    request call = {address, target, .size = size, new_size, .flags = flags};
    return change_mappings(move_mapping, call, true, true, __builtin_return_address(0));
}

EXPORT int munmap(void *address, size_t size) {
    request call = {address, .size = size};
    return change_mappings(remove_mapping, call, true, false, __builtin_return_address(0)) ? -1 : 0;
}

EXPORT int dlclose(void *library) {
    return is_ready() ? while_unloading(next.dlclose, library) : -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* What usp_heap_allocated and usp_heap_freed call. */
EXPORT void usp_heap_hook(const char *heap, const void *address, size_t size, int is_new);

void usp_heap_hook(const char *heap, const void *address, size_t size, int is_new) {
    heap = heap && *heap ? heap : "custom";
    if (is_new)
        note_allocated(heap, address, size);
    else
        note_freed(heap, address);
}
