/* libcurl and the thirty libraries that it needs take longer to load than a dump takes to walk. */
#include "libcurl.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* ISO C has no cast from an object's address to a function's. */
static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

#define FIND(name) find(library, "curl_" #name, (void *)&functions->name)

usp_status usp_libcurl_find(usp_libcurl *functions, usp_error *error) {
    /* Never closed: its TLS libraries leave handlers behind. */
    void *library = dlopen(USP_LIBCURL_SONAME, RTLD_LAZY | RTLD_LOCAL);
    if (library && FIND(global_init) && FIND(global_cleanup) && FIND(easy_init) &&
        FIND(easy_setopt) && FIND(easy_perform) && FIND(easy_getinfo) && FIND(easy_strerror) &&
        FIND(easy_cleanup) && FIND(slist_append) && FIND(slist_free_all))
        return USP_OK;
    if (error) {
        error->status = USP_ERROR_UNSUPPORTED;
        (void)snprintf(error->message, sizeof error->message,
                       "not asked: downloads need libcurl, which could not be loaded: %s",
                       dlerror());
    }
    return USP_ERROR_UNSUPPORTED;
}
