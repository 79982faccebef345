/* Creating a finder and telling it of places. */
#include "symbols/finder/finder.h"

#include "base/folder.h"
#include "base/out_of_memory.h"
#include "base/sized.h"

#include <string.h>

enum { DEFAULT_MISS_SECONDS = 600, DEBUGINFOD_TIMEOUT_SECONDS = 90 };
#define DEFAULT_CACHE_BYTES (UINT64_C(20) << 30)

static bool choose_cache(usp_finder *finder) {
    const char *given = finder->options.cache_folder;
    usp_oom_mark mark = usp_mark_oom();
    char *caches = given ? NULL : usp_folder_for_caches();
    if (!given && !caches)
        return !usp_oom_since(mark);
    char *folder = given ? usp_strdup(given) : usp_format_string("%s/unspool/symbols", caches);
    finder->options.cache_folder = folder ? usp_arena_string(&finder->arena, folder) : NULL;
    usp_free(folder);
    usp_free(caches);
    return finder->options.cache_folder != NULL;
}

usp_status usp_finder_create(const usp_finder_options *options, usp_finder **finder,
                             usp_error *error) {
    enum {
        KNOWN = USP_FINDER_NO_OWN_PATH | USP_FINDER_NO_SYSTEM_FOLDER | USP_FINDER_ALLOW_MISMATCH |
                USP_FINDER_KEEP_INFLATED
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
    made->has_default_cache = !made->options.cache_folder;
    if (choose_cache(made)) {
        made->debuginfod = made->stores = (usp_protocol){.terms.size = sizeof(usp_download_terms),
                                                         .retries = USP_DEFAULT_RETRIES,
                                                         .cache = made->options.cache_folder};
        made->certificate_path = "/etc/keys/ima:/etc/pki/rpm-ima";
        made->debuginfod.terms.timeout_seconds = DEBUGINFOD_TIMEOUT_SECONDS;
        return USP_OK;
    }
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
    usp_catalogs_free(&finder->catalogs);
    usp_arena_free(&finder->arena);
    usp_free(finder);
}

static char *copy_without_final_slash(usp_finder *finder, const char *text) {
    size_t length = strlen(text);
    while (length > 1 && text[length - 1] == '/')
        length--;
    return usp_arena_text(&finder->arena, text, length);
}

usp_status usp_finder_add_place(usp_finder *finder, const char *folder, usp_error *error) {
    const char *copy = copy_without_final_slash(finder, folder);
    return copy && usp_vector_push(&finder->folders, copy) ? USP_OK : usp_fail_no_memory(error);
}

usp_status usp_finder_add_folder(usp_finder *finder, const char *folder, usp_error *error) {
    if (!folder || !folder[0])
        return usp_fail(error, USP_ERROR_ARGUMENT, "a search folder has an empty name");
    usp_status status = usp_folder_check(folder, error);
    return status == USP_OK ? usp_finder_add_place(finder, folder, error) : status;
}

usp_status usp_finder_add_server(usp_finder *finder, usp_server server, usp_error *error) {
    server.url = copy_without_final_slash(finder, server.url);
    return server.url && usp_vector_push(&finder->servers, server) ? USP_OK
                                                                   : usp_fail_no_memory(error);
}
