#include "base/import.h"

#include "base/blocking.h"

#include <string.h>

#ifdef _WIN32
#define dlopen(name, flags) NULL
#define dlsym(handle, name) NULL
#else
#include <dlfcn.h>
#endif

extern USP_WEAK const char usp_imports_can_wait; /* NOLINT(*-redundant-declaration) */

static usp_library *early_libraries;

/* Threads that race here store the same addresses. */
static bool bind_table(usp_library *library) {
    void *handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
    void *_Atomic *slot = (void *_Atomic *)(library + 1);
    for (const char *name = library->names; handle && *name; name += strlen(name) + 1) {
        void *address = dlsym(handle, name);
        if (!address)
            return false;
        *slot++ = address;
    }
    return handle != NULL;
}

usp_status usp_import(usp_library *library, usp_error *error) {
    if (!library->soname || library->is_bound)
        return USP_OK;
    if (!bind_table(library))
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "it needs %s, which cannot be loaded",
                        library->soname);
    library->is_bound = true;
    return USP_OK;
}

void usp_import_all(void) {
    static atomic_bool has_tried;
#ifdef __ELF__
    const char *volatile can_wait = &usp_imports_can_wait; /* It may not be linked. */
#else
    const char *can_wait = NULL; /* Only ELF has weak references. */
#endif
    if (has_tried || can_wait)
        return;
    for (usp_library *library = early_libraries; library; library = library->next)
        (void)usp_import(library, NULL); /* What needs it reports that. */
    has_tried = true;
}

void usp_import_list(usp_library *library) {
    library->next = early_libraries;
    early_libraries = library;
}
