/* C++'s new and delete. The standard library's call malloc and free, and are only passed on. Those
 * of jemalloc, tcmalloc and AddressSanitizer do not, so they are counted here. */
#include "hooks.h"
#include "session.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __GLIBC__

/* No operator has more than three words. */
typedef void *any_operator(uintptr_t first, uintptr_t second, uintptr_t third);

#if __SIZEOF_SIZE_T__ == 8
#define SIZE_T "m"
#else
#define SIZE_T "j"
#endif
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

#define EACH_NEW(X) \
    X(new_one, "_Znw" SIZE_T) \
    X(try_one, "_Znw" SIZE_T NOTHROW) \
    X(new_array, "_Zna" SIZE_T) \
    X(try_array, "_Zna" SIZE_T NOTHROW) \
    X(new_aligned, "_Znw" SIZE_T ALIGNED) \
    X(try_aligned, "_Znw" SIZE_T ALIGNED NOTHROW) \
    X(new_aligned_array, "_Zna" SIZE_T ALIGNED) \
    X(try_aligned_array, "_Zna" SIZE_T ALIGNED NOTHROW)

#define EACH_DELETE_OF(X, name, prefix) \
    X(name, prefix) \
    X(name##_sized, prefix SIZE_T) \
    X(name##_nothrow, prefix NOTHROW) \
    X(name##_aligned, prefix ALIGNED) \
    X(name##_sized_aligned, prefix SIZE_T ALIGNED) \
    X(name##_aligned_nothrow, prefix ALIGNED NOTHROW)
#define EACH_DELETE(X) \
    EACH_DELETE_OF(X, delete_one, "_ZdlPv") EACH_DELETE_OF(X, delete_array, "_ZdaPv")

#define NUMBER(name, symbol) name##_number,
#define SYMBOL(name, symbol) symbol,
enum { EACH_NEW(NUMBER) EACH_DELETE(NUMBER) OPERATORS };
static const char *const symbols[OPERATORS] = {EACH_NEW(SYMBOL) EACH_DELETE(SYMBOL)};

static struct {
    any_operator *call;
    bool is_allocators; /* It is in the same library as malloc. */
} next[OPERATORS];

static bool is_in_allocator(const void *code) {
    return (uintptr_t)code - allocator_start < allocator_size;
}

/* Nothing is held across the call, which may run the program's handler, and throw. */
static __attribute__((noinline)) void *count_new(any_operator *call, uintptr_t size,
                                                 uintptr_t second, uintptr_t third) {
    void *address = call(size, second, third);
    note_allocated(NULL, address, size);
    return address;
}

static void *allocate(size_t number, uintptr_t size, uintptr_t second, uintptr_t third) {
    if (!next[number].call)
        bind_hooks();
    return next[number].is_allocators ? count_new(next[number].call, size, second, third)
                                      : next[number].call(size, second, third);
}

static void *release(size_t number, uintptr_t address, uintptr_t second, uintptr_t third) {
    if (!next[number].call)
        bind_hooks();
    if (next[number].is_allocators)
        note_freed(NULL, (void *)address);
    return next[number].call(address, second, third);
}

#define DEFINE(name, symbol, how) \
    EXPORT any_operator name __asm__(symbol); \
    void *name(uintptr_t first, uintptr_t second, uintptr_t third) { \
        return how(name##_number, first, second, third); \
    }
#define DEFINE_NEW(name, symbol) DEFINE(name, symbol, allocate)
#define DEFINE_DELETE(name, symbol) DEFINE(name, symbol, release)
EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)

/* A C program has no such operator, and its plug-ins must get their own rather than ours. The
 * loader passes over a symbol whose value is zero. */
static void withdraw(size_t number) {
#define FUNCTION(name, symbol) name,
    static any_operator *const ours[OPERATORS] = {EACH_NEW(FUNCTION) EACH_DELETE(FUNCTION)};
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    dladdr1(*(void *const *)&ours[number], &info, (void **)&symbol, RTLD_DL_SYMENT);
    if (!symbol)
        return;
    uintptr_t value = (uintptr_t)&symbol->st_value;
    void *page = (void *)(value - value % (uintptr_t)getpagesize());
    if (mprotect(page, 1, PROT_READ | PROT_WRITE) == 0)
        symbol->st_value = 0;
    mprotect(page, 1, PROT_READ);
}

static int find_allocator(struct dl_phdr_info *library, size_t size, void *code) {
    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        allocator_start = library->dlpi_addr + segment->p_vaddr;
        allocator_size = segment->p_type == PT_LOAD ? segment->p_memsz : 0;
        if (is_in_allocator(code))
            return 1;
    }
    return 0;
}

void bind_operators(void) {
    bool has_own = false;
    dl_iterate_phdr(find_allocator, dlsym(RTLD_NEXT, "malloc"));
    for (size_t i = 0; i < OPERATORS; i++) {
        void *found = dlsym(RTLD_NEXT, symbols[i]);
        has_own |= next[i].is_allocators = is_in_allocator(found);
        *(void **)&next[i].call = found;
        if (!found)
            withdraw(i);
    }
    allocator_size = has_own ? allocator_size : 0;
    while (dlerror()) /* The second call frees the message. */
        continue;
}

#else

void bind_operators(void) {
}

#endif
