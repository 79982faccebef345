#include "search.h"

#include "download.h"
#include "explain.h"
#include "output.h"

#include <stdlib.h>

static word_list folders, symbol_paths, debuginfod_urls;
static const char *cache_folder;
static uint64_t timeout_seconds, cache_mebibytes = 20480;
static bool is_offline, no_own_path, allow_mismatch, explain, keeps_inflated;

const option search_options[] = {
    {"--search", OPTION_LIST, &folders, "DIR", "also look here for binaries and symbols"},
    {"--symbol-path", OPTION_LIST, &symbol_paths, "LIST", "symbol stores, as in _NT_SYMBOL_PATH"},
    {"--debuginfod", OPTION_LIST, &debuginfod_urls, "URL", "a server, as in DEBUGINFOD_URLS"},
    {"--cache", OPTION_TEXT, (void *)&cache_folder, "DIR", "keep downloads here"},
    {"--cache-limit", OPTION_NUMBER, &cache_mebibytes, "MIB",
     "remove old downloads past this (20480)"},
    {"--download-timeout", OPTION_NUMBER, &timeout_seconds, "S",
     "give up on a silent server (30; debuginfod 90)"},
    {"--offline", OPTION_FLAG, &is_offline, NULL, "use the cache, but contact no server"},
    {"--no-own-path", OPTION_FLAG, &no_own_path, NULL, "never try the paths that modules name"},
    {"--allow-mismatch", OPTION_FLAG, &allow_mismatch, NULL,
     "as a last resort, use files of another build"},
    {"--explain", OPTION_FLAG, &explain, NULL, "list every place tried, and the outcome"},
    {0},
};

static usp_finder *finder;

bool wants_explanation(void) {
    return explain;
}

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

bool searches_quietly(void) {
    return !explain && (is_offline || !(symbol_paths.count || debuginfod_urls.count ||
                                        is_set("DEBUGINFOD_URLS") || is_set("_NT_SYMBOL_PATH")));
}

static usp_status add_each(const word_list *list,
                           usp_status (*add)(usp_finder *, const char *, usp_error *),
                           usp_error *error) {
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < list->count; i++)
        status = add(finder, list->items[i], error);
    return status;
}

void keep_inflated_files(void) {
    keeps_inflated = true;
}

usp_finder *start_search(void) {
    explain |= getenv("DEBUGINFOD_VERBOSE") && (debuginfod_urls.count || getenv("DEBUGINFOD_URLS"));
    usp_finder_options options = {
        .size = sizeof options,
        .flags = (no_own_path ? USP_FINDER_NO_OWN_PATH : 0U) |
                 (allow_mismatch ? USP_FINDER_ALLOW_MISMATCH : 0U) |
                 (keeps_inflated ? USP_FINDER_KEEP_INFLATED : 0U),
        .cache_folder = cache_folder,
        .cache_bytes = cache_mebibytes ? cache_mebibytes << 20 : 1, /* 0 would mean the default. */
        .fetch = is_offline ? NULL : download_file,
        .fetch_context = &timeout_seconds,
        .on_attempt = explain ? explain_attempt : NULL,
    };
    usp_error error;
    if (usp_finder_create(&options, &finder, &error) != USP_OK ||
        add_each(&folders, usp_finder_add_folder, &error) != USP_OK ||
        add_each(&symbol_paths, usp_finder_add_symbol_path, &error) != USP_OK ||
        add_each(&debuginfod_urls, usp_finder_add_debuginfod, &error) != USP_OK) {
        report_error(error.message);
        return NULL;
    }
    /* A variable that was set for other tools is no reason to print no stack. */
    if (usp_finder_add_environment(finder, &error) != USP_OK)
        report_error(error.message);
    return finder;
}

void finish_search(void) {
    forget_attempts();
    usp_finder_destroy(finder);
    finish_downloads();
}
