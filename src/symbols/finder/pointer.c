/* In place of a file, a symbol store may hold a file.ptr. That has the file's path, with or
 * without "PATH:" before it, or else "MSG:" and why there is no file. */
#include "symbols/finder/cache.h"

#include "base/stream.h"

static bool is_absolute(const char *path) {
    return path[0] == '/' || path[0] == '\\' || (path[0] && path[1] == ':');
}

static usp_status read_target(usp_search *search, const char *path, const char **target,
                              usp_error *error) {
    enum { LONGEST = 4096 };
    usp_input input;
    usp_status status = usp_input_open_regular(&input, path, error);
    if (status != USP_OK)
        return status;
    usp_span text = usp_input_peek(&input, LONGEST);
    char *line =
        usp_arena_text(&search->wanted.arena, text.size ? (const char *)text.data : "", text.size);
    status = usp_input_finish(&input, line ? USP_OK : usp_fail_no_memory(error), path, error);
    if (!line || status != USP_OK)
        return status;
    line[strcspn(line, "\r\n")] = '\0';
    if (strncmp(line, "MSG:", 4) == 0)
        return usp_fail(error, USP_ERROR_PERMISSION, "the store withholds the file: %s", line + 4);
    *target = strncmp(line, "PATH:", 5) == 0 ? line + 5 : line;
    return is_absolute(*target) ? USP_OK
                                : usp_fail(error, USP_ERROR_FORMAT, "holds no absolute path");
}

bool usp_search_pointer(usp_search *search, const char *path, const char *place) {
    usp_error error;
    const char *target = NULL;
    if (read_target(search, path, &target, &error) == USP_OK && target)
        return usp_cache_offer_stored(search, target);
    usp_search_fail(search, place, &error);
    return false;
}
