#include "original.h"

#include <dlfcn.h>
#include <string.h>

__attribute__((constructor)) static void start(void) {
    (void)is_ready();
}

static any_function as_function(void *address) {
    any_function function;
    memcpy((void *)&function, (const void *)&address, sizeof function);
    return function;
}

static const void *object_at(const void *address) {
    Dl_info place;
    return address && dladdr(address, &place) ? place.dli_fbase : NULL;
}

/* Searches the object at `address` and those that it needs. The handle is never closed, which keeps
 * the answer true. */
static void *search_from(const void *address, const original *wanted) {
    Dl_info place;
    void *library =
        dladdr(address, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = library ? dlsym(library, wanted->name) : NULL;
    return object_at(found) == object_at(wanted) ? NULL : found;
}

/* Libraries that were opened with RTLD_LOCAL have unwinders that only they can see, and may have
 * several. The one that has made a context is on the stack while the context is in use. */
static __attribute__((noinline)) void *search_locally(const original *wanted, const void *caller) {
    enum { NEAREST = 8 };
    void *pcs[NEAREST];
    size_t depth = usp_backtrace(pcs, NEAREST);
    for (size_t i = 0; i < depth; i++) {
        void *found = search_from(pcs[i], wanted);
        if (found && object_at(found) == object_at(pcs[i]))
            return found;
    }
    return search_from(caller, wanted);
}

static any_function find_local(const original *wanted, const void *caller) {
    enum { REMEMBERED = 32 };
    static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
        const void *caller;
        const original *wanted;
        void *found;
    } recent[REMEMBERED];
    size_t at = ((uintptr_t)caller ^ (uintptr_t)caller >> 5) % REMEMBERED;
    if (recent[at].caller != caller || recent[at].wanted != wanted || !recent[at].found) {
        recent[at].found = search_locally(wanted, caller);
        recent[at].caller = caller;
        recent[at].wanted = wanted;
    }
    return as_function(recent[at].found);
}

any_function find_original(original *wanted, const void *caller) {
    any_function function = wanted->global;
    if (!function && (function = as_function(dlsym(RTLD_NEXT, wanted->name))))
        wanted->global = function;
    return function ? function : find_local(wanted, caller);
}
