/* The linker sends unspool's allocations here. Those of shared libraries come by interposition,
 * except under a sanitizer, whose allocator must stay in charge. */
#include "faults.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

static fault_plan no_plan;
fault_plan *plan = &no_plan;
static atomic_size_t mapped_bytes;

bool is_failing(fault_kind kind, void *caller) {
    if (plan->kind != kind)
        return false;
    long number = plan->seen++;
    if (number == plan->first)
        plan->culprit = caller;
    bool fails = number == plan->first || (plan->is_lasting && number > plan->first);
    errno = fails ? ENOMEM : errno;
    return fails;
}

#define FAILS(kind) is_failing(kind, __builtin_return_address(0))

#if IS_SANITIZED
size_t __sanitizer_get_current_allocated_bytes(void);
void *__real_calloc(size_t count, size_t size), *__real_realloc(void *block, size_t size);
#define heap_in_use __sanitizer_get_current_allocated_bytes
#define take_zeroed __real_calloc
#define resize __real_realloc
#else
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size),
    *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
static atomic_size_t blocks;

static size_t heap_in_use(void) {
    return blocks;
}

static void *counted(void *block) {
    blocks += block != NULL;
    return block;
}

static void *take_zeroed(size_t count, size_t size) {
    return counted(__libc_calloc(count, size));
}

static void *resize(void *block, size_t size) {
    return block ? __libc_realloc(block, size) : counted(__libc_malloc(size));
}

void *malloc(size_t size) {
    return FAILS(FAULT_LIBRARIES) ? NULL : resize(NULL, size);
}

void *calloc(size_t count, size_t size) {
    return FAILS(FAULT_LIBRARIES) ? NULL : take_zeroed(count, size);
}

void *realloc(void *block, size_t size) {
    return FAILS(FAULT_LIBRARIES) ? NULL : resize(block, size);
}

void free(void *block) {
    blocks -= block != NULL;
    __libc_free(block);
}
#endif

size_t memory_in_use(void) {
    return heap_in_use() + mapped_bytes;
}

void *__wrap_calloc(size_t count, size_t size) {
    return FAILS(FAULT_OWN) ? NULL : take_zeroed(count, size);
}

void *__wrap_realloc(void *block, size_t size) {
    return FAILS(FAULT_OWN) ? NULL : resize(block, size);
}

void *__real_mmap64(void *address, size_t size, int access, int flags, int file, off_t offset);
int __real_munmap(void *pages, size_t size);

static size_t in_whole_pages(size_t size) {
    return (size + 4095) / 4096 * 4096;
}

void *__wrap_mmap64(void *address, size_t size, int access, int flags, int file, off_t offset) {
    void *pages =
        FAILS(FAULT_OWN) ? MAP_FAILED : __real_mmap64(address, size, access, flags, file, offset);
    mapped_bytes += pages == MAP_FAILED ? 0 : in_whole_pages(size);
    return pages;
}

int __wrap_munmap(void *pages, size_t size) {
    mapped_bytes -= in_whole_pages(size);
    return __real_munmap(pages, size);
}
