#include "space/bundle.h"

#include "base/alloc.h"
#include "base/folder.h"
#include "base/text.h"

bool usp_is_bundle_name(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot &&
           (usp_equal_ignoring_case(dot, ".dSYM") || usp_equal_ignoring_case(dot, ".dSYM/") ||
            usp_equal_ignoring_case(dot, ".dSYM\\"));
}

/* Copies of a bundle gain hidden files, such as "._App" and ".DS_Store". */
static bool keep_first(void *context, const char *name) {
    char **first = context;
    if (*name != '.' && (!*first || strcmp(name, *first) < 0)) {
        usp_free(*first);
        *first = usp_strdup(name);
    }
    return true;
}

char *usp_bundle_file(const char *path) {
    char *folder =
        usp_is_bundle_name(path) ? usp_format_string("%s/" USP_BUNDLE_FILES, path) : NULL;
    char *name = NULL;
    if (folder)
        usp_folder_list(folder, keep_first, (void *)&name);
    char *file = name ? usp_format_string("%s/%s", folder, name) : NULL;
    usp_free(name);
    usp_free(folder);
    return file;
}
