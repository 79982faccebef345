#include "keep.h"

#include "output.h"

#include <stdlib.h>
#include <string.h>

/* By address. Each is retained, which also holds its file open. */
static usp_module **seen;
static size_t seen_count;
static usp_error first_failure;

static bool is_large(const usp_module *module) {
    enum { LARGE = 16 << 20 };
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    return info.length > LARGE;
}

static void copy(usp_finder *finder, usp_module *module) {
    usp_error error;
    if (usp_finder_keep(finder, module, &error) != USP_OK && first_failure.status == USP_OK)
        first_failure = error;
}

void keep_module(void *finder, usp_module *module) {
    size_t low = 0;
    for (size_t high = seen_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)seen[middle] < (uintptr_t)module)
            low = middle + 1;
        else
            high = middle;
    }
    if (!module || (low < seen_count && seen[low] == module))
        return;
    usp_module **more =
        (usp_module **)realloc((void *)seen, (seen_count + 1) * sizeof(usp_module *));
    if (more) {
        seen = more;
        memmove((void *)(seen + low + 1), (void *)(seen + low),
                (seen_count++ - low) * sizeof(usp_module *));
        seen[low] = usp_module_retain(module);
    }
    if (!more || !is_large(module))
        copy(finder, module);
}

void finish_keeping(usp_finder *finder) {
    for (size_t i = 0; i < seen_count; i++) {
        if (is_large(seen[i]))
            copy(finder, seen[i]);
        usp_module_release(seen[i]);
    }
    free((void *)seen);
    seen = NULL;
    seen_count = 0;
    char text[sizeof first_failure.message + 100];
    (void)snprintf(text, sizeof text, "a binary was not kept, so a rebuild will lose its names: %s",
                   first_failure.message);
    if (first_failure.status != USP_OK)
        report_error(text);
}
