/* By the time that a program names or analyses code, it may have shut itself in, or be inside the
 * loader. So the libraries for that are opened as it starts, unless all that it and its libraries
 * call of ours is for taking stacks. */
#include "base/import.h"

#ifdef USP_IS_SHARED

#include "base/match.h"
#include "targets/linux/dynamic_section.h"

#include <string.h>

static bool needs_libraries(const char *symbol) {
    static const char *const only_for_stacks[] = {"usp_backtrace", "usp_self_",   "usp_stop_",
                                                  "usp_status_",   "usp_version", "usp_heap_"};
    for (size_t i = 0; i < USP_COUNT(only_for_stacks); i++)
        if (usp_match(&symbol, only_for_stacks[i]))
            return false;
    return usp_match(&symbol, "usp_");
}

static int calls_for_libraries(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size, (void)context;
    const ElfW(Dyn) *entries = usp_dynamic_entries(object);
    const char *strings = usp_dynamic_pointer(entries, object->dlpi_addr, DT_STRTAB);
    size_t length = usp_dynamic_number(entries, DT_STRSZ);
    bool links_us = false;
    for (const ElfW(Dyn) *entry = entries; strings && entry->d_tag != DT_NULL; entry++)
        links_us |= entry->d_tag == DT_NEEDED &&
                    usp_match(&(const char *){strings + entry->d_un.d_val}, "libunspool.so");
    for (size_t at = 0; links_us && at < length; at += strlen(strings + at) + 1)
        if (needs_libraries(strings + at))
            return 1;
    return 0;
}

USP_AFTER_IMPORTS_ARE_LISTED static void import_early(void) {
    if (dl_iterate_phdr(calls_for_libraries, NULL))
        usp_import_all();
}

#endif
