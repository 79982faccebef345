/* C++'s new and delete. The standard library's call malloc and free, and are only passed on. Those
 * of jemalloc, tcmalloc and AddressSanitizer do not, so they are counted here. */
#include "hooks.h"
#include "session.h"

#include <dlfcn.h>
#include <stdlib.h>

/* No operator has more than three words. The second is the alignment, where there is one. */
typedef void *any_operator(uintptr_t first, uintptr_t second, uintptr_t third);

#if __SIZEOF_SIZE_T__ == 8
#define SIZE_T "m"
#else
#define SIZE_T "j"
#endif
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

/* The form that returns NULL follows each one that throws. */
#define EACH_NEW(X)                                      \
    X(new_one, "_Znw" SIZE_T)                              \
    X(try_one, "_Znw" SIZE_T NOTHROW)                      \
    X(new_array, "_Zna" SIZE_T)                            \
    X(try_array, "_Zna" SIZE_T NOTHROW)                    \
    X(new_aligned, "_Znw" SIZE_T ALIGNED)                  \
    X(try_aligned, "_Znw" SIZE_T ALIGNED NOTHROW)          \
    X(new_aligned_array, "_Zna" SIZE_T ALIGNED)            \
    X(try_aligned_array, "_Zna" SIZE_T ALIGNED NOTHROW)

#define EACH_DELETE_OF(X, name, prefix)                  \
    X(name, prefix)                                      \
    X(name##_sized, prefix SIZE_T)                         \
    X(name##_nothrow, prefix NOTHROW)                    \
    X(name##_aligned, prefix ALIGNED)                    \
    X(name##_sized_aligned, prefix SIZE_T ALIGNED)         \
    X(name##_aligned_nothrow, prefix ALIGNED NOTHROW)
#define EACH_DELETE(X) EACH_DELETE_OF(X, delete_one, "_ZdlPv") EACH_DELETE_OF(X, delete_array, "_ZdaPv")

#define NUMBER(name, symbol) name##_number,
#define SYMBOL(name, symbol) symbol,
enum { EACH_NEW(NUMBER) EACH_DELETE(NUMBER) OPERATORS };
static const char *const symbols[OPERATORS] = {EACH_NEW(SYMBOL) EACH_DELETE(SYMBOL)};

static struct {
    any_operator *call; /* NULL in a C program, whose plug-ins may still be C++. */
    bool is_allocators; /* It is in the same library as malloc. */
} next[OPERATORS];

static atomic_bool is_bound;

static void *library_of(void *function) {
    Dl_info info;
    return function && dladdr(function, &info) ? info.dli_fbase : NULL;
}

/* It takes the loader's lock, so it is best done before the program has threads. */
static __attribute__((constructor, noinline)) void bind_operators(void) {
    if (atomic_load(&is_bound))
        return;
    nesting++;
    void *allocator = library_of(dlsym(RTLD_NEXT, "malloc"));
    for (size_t i = 0; i < OPERATORS && (!i || next[0].call); i++) {
        void *found = dlsym(RTLD_NEXT, symbols[i]);
        *(void **)&next[i].call = found;
        next[i].is_allocators = found && library_of(found) == allocator;
    }
    while (dlerror()) /* The second call frees the message. */
        continue;
    nesting--;
    atomic_store(&is_bound, true);
}

/* Only the C++ library that the caller has loaded for itself can run its handler and throw. */
static __attribute__((noinline)) any_operator *callers_own(size_t number, void *caller) {
    Dl_info info;
    void *library = dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    any_operator *found = NULL;
    if (library) {
        *(void **)&found = dlsym(library, symbols[number]);
        dlclose(library);
    }
    return found;
}

static __attribute__((noinline)) void *try_to_allocate(size_t number, uintptr_t size,
                                                       uintptr_t second, uintptr_t third) {
    void *address = NULL;
    nesting++;
    if (next[number].call)
        address = next[number | 1].call(size, second, third);
    else if (number < new_aligned_number)
        address = malloc(size ? size : 1);
    else
        address = aligned_alloc(second, size ? size : 1);
    if (!--nesting)
        note_allocated(NULL, address, size);
    return address;
}

/* An exception must not pass while `nesting` is raised, so the form that throws comes second. */
static inline __attribute__((always_inline)) void *
allocate(size_t number, uintptr_t size, uintptr_t second, uintptr_t third, void *caller) {
    if (!atomic_load_explicit(&is_bound, memory_order_acquire))
        bind_operators();
    any_operator *call = next[number].call;
    if (!call || (next[number].is_allocators && next[number | 1].is_allocators)) {
        void *address = try_to_allocate(number, size, second, third);
        if (address || (call && number % 2))
            return address;
    }
    if (!call && !(call = callers_own(number, caller)) && number % 2 == 0)
        abort();
    return call ? call(size, second, third) : NULL;
}

static void *release(size_t number, uintptr_t address, uintptr_t second, uintptr_t third) {
    if (!atomic_load_explicit(&is_bound, memory_order_acquire))
        bind_operators();
    if (!next[number].call) {
        free((void *)address);
        return NULL;
    }
    if (!next[number].is_allocators)
        return next[number].call(address, second, third);
    if (!nesting)
        note_freed(NULL, (void *)address);
    nesting++;
    next[number].call(address, second, third);
    nesting--;
    return NULL;
}

#define DEFINE_NEW(name, symbol)                                                           \
    EXPORT any_operator name __asm__(symbol);                                              \
    void *name(uintptr_t first, uintptr_t second, uintptr_t third) {                       \
        return allocate(name##_number, first, second, third, __builtin_return_address(0)); \
    }
#define DEFINE_DELETE(name, symbol)                                  \
    EXPORT any_operator name __asm__(symbol);                        \
    void *name(uintptr_t first, uintptr_t second, uintptr_t third) { \
        return release(name##_number, first, second, third);         \
    }
EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)
