/* libarchive brings libxml2 and ICU with it, which take longer to load than a dump takes to walk,
 * and have no place in a process that is being profiled. So the system's is opened on first use. */
#include "base/bytes.h"

#if USP_WITH_LIBARCHIVE
#include "base/libarchive.h"

#ifdef USP_LIBARCHIVE_SONAME
#include <dlfcn.h>

/* ISO C has no cast from an object's address to a function's. */
static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

#define OPEN() (library = dlopen(USP_LIBARCHIVE_SONAME, RTLD_LAZY | RTLD_LOCAL))
#define FIND_AS(field, name) find(library, #name, (void *)&functions->field)
#define PROBLEM USP_LIBARCHIVE_SONAME " cannot be loaded"
#else
#define OPEN() (library = functions)
#define FIND_AS(field, name) (functions->field = (name))
#define PROBLEM NULL
#endif

#define FIND(name) FIND_AS(name, archive_##name)

const char *usp_libarchive_find(usp_libarchive *functions) {
    void *library;
    bool is_whole = OPEN() && FIND(read_new) && FIND(read_support_filter_by_code) &&
                    FIND(read_support_format_by_code) && FIND(read_open) &&
                    FIND(read_next_header) && FIND(read_data_block) && FIND(read_free) &&
                    FIND(filter_count) && FIND(filter_name) && FIND(format) &&
                    FIND_AS(error_number, archive_errno) && FIND(error_string);
    return library && is_whole ? NULL : PROBLEM;
}
#endif
