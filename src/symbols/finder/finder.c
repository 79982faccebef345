/* Creating a finder and telling it of places. */
#include "symbols/finder/finder.h"

#include "base/folder.h"
#include "base/shortage.h"
#include "base/sized.h"
#include "base/text.h"

enum { DEFAULT_MISS_SECONDS = 600 };
#define DEFAULT_CACHE_BYTES (UINT64_C(20) << 30)

static bool choose_cache(usp_finder *finder) {
    const char *given = finder->options.cache_folder;
    usp_shortage_mark mark = usp_mark_shortages();
    char *caches = given ? NULL : usp_folder_for_caches();
    if (!given && !caches)
        return !usp_ran_short(mark);
    char *folder = given ? usp_strdup(given) : usp_format_string("%s/unspool/symbols", caches);
    finder->options.cache_folder = folder ? usp_arena_string(&finder->arena, folder) : NULL;
    usp_free(folder);
    usp_free(caches);
    return finder->options.cache_folder != NULL;
}

usp_status usp_finder_create(const usp_finder_options *options, usp_finder **finder,
                             usp_error *error) {
    enum {
        KNOWN = USP_FINDER_NO_OWN_PATH | USP_FINDER_NO_SYSTEM_FOLDER | USP_FINDER_ALLOW_MISMATCH
    };
    usp_finder_options chosen;
    *finder = NULL;
    usp_status status = USP_SIZED_READ(usp_finder_options, cache_bytes, &chosen, options, error);
    if (status == USP_OK)
        status = usp_check_flags("usp_finder_options", chosen.flags, KNOWN, error);
    if (status != USP_OK)
        return status;
    usp_finder *made = *finder = usp_alloc(1, sizeof *made);
    if (!made)
        return usp_fail_no_memory(error);
    made->options = chosen;
    if (!made->options.miss_seconds)
        made->options.miss_seconds = DEFAULT_MISS_SECONDS;
    if (!made->options.cache_bytes)
        made->options.cache_bytes = DEFAULT_CACHE_BYTES;
    if (made->options.cache_folder && !made->options.cache_folder[0])
        made->options.cache_folder = NULL;
    if (choose_cache(made))
        return USP_OK;
    usp_finder_destroy(made);
    *finder = NULL;
    return usp_fail_no_memory(error);
}

void usp_finder_destroy(usp_finder *finder) {
    if (!finder)
        return;
    usp_free(finder->folders.items);
    usp_free(finder->servers.items);
    usp_listings_free(&finder->listings);
    usp_arena_free(&finder->arena);
    usp_free(finder);
}

static char *copy_without_final_slash(usp_finder *finder, const char *text) {
    size_t length = strlen(text);
    while (length > 1 && text[length - 1] == '/')
        length--;
    return usp_arena_text(&finder->arena, text, length);
}

usp_status usp_finder_add_folder(usp_finder *finder, const char *folder, usp_error *error) {
    if (!folder || !folder[0])
        return usp_fail(error, USP_ERROR_ARGUMENT, "a search folder has an empty name");
    const char *copy = copy_without_final_slash(finder, folder);
    return copy && usp_vector_push(&finder->folders, copy) ? USP_OK : usp_fail_no_memory(error);
}

static usp_status add_server(usp_finder *finder, const char *url, bool is_debuginfod,
                             const char *cache, usp_error *error) {
    usp_server server = {
        .url = copy_without_final_slash(finder, url),
        .is_debuginfod = is_debuginfod,
        .cache = cache ? cache : finder->options.cache_folder,
    };
    return server.url && usp_vector_push(&finder->servers, server) ? USP_OK
                                                                   : usp_fail_no_memory(error);
}

/* Cuts the next field off `*rest`, which becomes NULL after the last, and trims it. */
static char *next_field(char **rest, const char *separators) {
    char *field = *rest, *end = field + strcspn(field, separators);
    *rest = *end ? end + 1 : NULL;
    while (end > field && strchr(" \t\r\n", end[-1]))
        end--;
    *end = '\0';
    return field + strspn(field, " \t\r\n");
}

/* One element: a folder, a URL, "srv*[cache*...]store", "symsrv*dll*[cache*...]store" or
 * "cache*folder", which sets `*shared_cache` for the elements after it. */
static usp_status add_element(usp_finder *finder, char *element, const char **shared_cache,
                              usp_error *error) {
    const char *keyword = strchr(element, '*') ? next_field(&element, "*") : "";
    bool sets_cache = usp_equal_ignoring_case(keyword, "cache");
    if (usp_equal_ignoring_case(keyword, "symsrv"))
        next_field(&element, "*");
    else if (keyword[0] && !sets_cache && !usp_equal_ignoring_case(keyword, "srv"))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "a symbol path has \"%s*\" where srv*, symsrv* or cache* belongs", keyword);
    const char *cache = NULL;
    usp_status status = USP_OK;
    while (element && status == USP_OK) {
        const char *field = next_field(&element, "*");
        if (strstr(field, "://")) {
            status = add_server(finder, field, false, cache ? cache : *shared_cache, error);
        } else if (field[0]) {
            status = usp_finder_add_folder(finder, field, error);
            cache = cache ? cache : field;
        }
    }
    if (sets_cache)
        *shared_cache = cache;
    return status;
}

usp_status usp_finder_add_symbol_path(usp_finder *finder, const char *list, usp_error *error) {
    char *rest = usp_arena_string(&finder->arena, list);
    const char *shared_cache = NULL;
    usp_status status = rest ? USP_OK : usp_fail_no_memory(error);
    while (rest && status == USP_OK)
        status = add_element(finder, next_field(&rest, ";"), &shared_cache, error);
    return status;
}

usp_status usp_finder_add_debuginfod(usp_finder *finder, const char *urls, usp_error *error) {
    char *rest = usp_arena_string(&finder->arena, urls);
    usp_status status = rest ? USP_OK : usp_fail_no_memory(error);
    while (rest && status == USP_OK) {
        const char *url = next_field(&rest, " \t\r\n");
        /* The variable can also hold directives, such as "ima:enforcing". */
        if (url[0] && strncmp(url, "ima:", 4) != 0)
            status = add_server(finder, url, true, NULL, error);
    }
    return status;
}

static usp_status add_variable(usp_finder *finder, const char *name,
                               usp_status (*add)(usp_finder *, const char *, usp_error *),
                               usp_error *error) {
    usp_shortage_mark mark = usp_mark_shortages();
    char *value = usp_environment(name);
    usp_status status = value                 ? add(finder, value, error)
                        : usp_ran_short(mark) ? usp_fail_no_memory(error)
                                              : USP_OK;
    usp_free(value);
    return usp_blame(error, status, name);
}

usp_status usp_finder_add_environment(usp_finder *finder, usp_error *error) {
    usp_status status = add_variable(finder, "DEBUGINFOD_URLS", usp_finder_add_debuginfod, error);
    if (status != USP_OK)
        return status;
    return add_variable(finder, "_NT_SYMBOL_PATH", usp_finder_add_symbol_path, error);
}
