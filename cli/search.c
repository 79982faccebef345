#include "search.h"

#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <unspool/fetch.h>

static word_list folders, symbol_paths, debuginfod_urls;
static const char *cache_folder;
static uint64_t timeout_seconds, cache_mebibytes;
static bool is_offline, no_own_path, allow_mismatch, explain;

const option search_options[] = {
    {"--search", OPTION_LIST, &folders, "DIR", "also look here for binaries and symbols"},
    {"--symbol-path", OPTION_LIST, &symbol_paths, "LIST", "symbol stores, as in _NT_SYMBOL_PATH"},
    {"--debuginfod", OPTION_LIST, &debuginfod_urls, "URL", "a server, as in DEBUGINFOD_URLS"},
    {"--cache", OPTION_TEXT, (void *)&cache_folder, "DIR", "keep downloads here"},
    {"--cache-limit", OPTION_NUMBER, &cache_mebibytes, "MIB",
     "remove old downloads past this (20480)"},
    {"--download-timeout", OPTION_NUMBER, &timeout_seconds, "S", "give up on a silent server (30)"},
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

typedef struct kept_attempt {
    struct kept_attempt *next;
    uint64_t module_base;
    usp_file_kind kind;
    usp_status status;
    const char *outcome, *module_name;
    char place[]; /* And after it the other two. */
} kept_attempt;

static kept_attempt *attempts, *last_attempt;

static const char *kind_name(usp_file_kind kind) {
    return kind == USP_FILE_IMAGE ? "binary" : kind == USP_FILE_DEBUG ? "debug" : "breakpad";
}

static const char *name_of(const usp_module_info *module) {
    return *module->name ? module->name : *module->code_id ? module->code_id : module->debug_id;
}

/* The modules of a recording, and those given by id, all have a base of 0. */
static bool is_same_search(const kept_attempt *kept, const usp_module_info *module,
                           usp_file_kind kind) {
    return kept->module_base == module->base && kept->kind == kind &&
           strcmp(kept->module_name, name_of(module)) == 0;
}

static void keep(const usp_module_info *module, const usp_attempt *attempt) {
    size_t place_size = strlen(attempt->place) + 1, outcome_size = strlen(attempt->outcome) + 1;
    size_t name_size = strlen(name_of(module)) + 1;
    kept_attempt *kept = malloc(sizeof *kept + place_size + outcome_size + name_size);
    if (!kept)
        return;
    *kept = (kept_attempt){
        .module_base = module->base, .kind = attempt->kind, .status = attempt->status};
    memcpy(kept->place, attempt->place, place_size);
    kept->outcome = memcpy(kept->place + place_size, attempt->outcome, outcome_size);
    kept->module_name = memcpy(kept->place + place_size + outcome_size, name_of(module), name_size);
    *(last_attempt ? &last_attempt->next : &attempts) = kept;
    last_attempt = kept;
}

/* Unwinding and naming each ask for the same files, which is no news the second time. */
static bool is_repeat(const usp_module_info *module, const usp_attempt *attempt) {
    for (const kept_attempt *kept = attempts; kept; kept = kept->next)
        if (is_same_search(kept, module, attempt->kind) && kept->status == attempt->status &&
            strcmp(kept->place, attempt->place) == 0)
            return true;
    return false;
}

static void explain_attempt(void *context, const usp_module_info *module,
                            const usp_attempt *attempt) {
    (void)context;
    if (is_repeat(module, attempt))
        return;
    if (!last_attempt || !is_same_search(last_attempt, module, attempt->kind)) {
        write_text(stderr, name_of(module));
        (void)fprintf(stderr, ": looking for the %s file\n", kind_name(attempt->kind));
    }
    keep(module, attempt);
    (void)fputs(attempt->status == USP_OK ? "  using " : "  tried ", stderr);
    write_text(stderr, attempt->place);
    (void)fputs(": ", stderr);
    write_text(stderr, attempt->outcome);
    (void)fputc('\n', stderr);
}

void print_attempts_json(const usp_module_info *module) {
    json_open("tried", '[');
    for (const kept_attempt *kept = attempts; kept; kept = kept->next) {
        if (kept->module_base != module->base)
            continue;
        json_open(NULL, '{');
        json_string("kind", kind_name(kept->kind));
        json_string("place", kept->place);
        json_string("status", usp_status_name(kept->status));
        json_string("outcome", kept->outcome);
        json_close('}');
    }
    json_close(']');
}

void forget_attempts(void) {
    for (kept_attempt *next; attempts; attempts = next) {
        next = attempts->next;
        free(attempts);
    }
    last_attempt = NULL;
}

#if USP_WITH_CURL

static usp_fetcher *fetcher;

/* One line that rewrites itself, and is gone when the download is. */
static void show_progress(void *context, const char *url, uint64_t received, uint64_t total,
                          uint32_t is_done) {
    (void)context;
    enum { STEP_BYTES = 256 * 1024 };
    static uint64_t shown;
    if (!is_done && shown && received - shown < STEP_BYTES)
        return;
    shown = is_done ? 0 : received;
    (void)fputs("\r\033[K", stderr);
    if (is_done)
        return;
    const char *slash = strrchr(url, '/');
    (void)fputs("Downloading ", stderr);
    write_text(stderr, slash ? slash + 1 : url);
    (void)fprintf(stderr, ": %.1f", (double)received / 1e6);
    if (total)
        (void)fprintf(stderr, " of %.1f", (double)total / 1e6);
    (void)fputs(" MB", stderr);
}

/* Starting libcurl takes time that most runs need not spend. */
static usp_status fetch(void *context, const char *url, usp_download *download, usp_error *error) {
    (void)context;
    usp_fetcher_options options = {.size = sizeof options,
                                   .timeout_seconds = (uint32_t)timeout_seconds,
                                   .on_progress = is_terminal(stderr) ? show_progress : NULL};
    usp_status status = fetcher ? USP_OK : usp_fetcher_create(&options, &fetcher, error);
    return status == USP_OK ? usp_fetcher_fetch(fetcher, url, download, error) : status;
}

#else

static usp_status fetch(void *context, const char *url, usp_download *download, usp_error *error) {
    (void)context;
    (void)url;
    (void)download;
    *error = (usp_error){USP_ERROR_UNSUPPORTED, "not asked: this build has no libcurl"};
    return error->status;
}

#endif

static usp_status add_each(const word_list *list,
                           usp_status (*add)(usp_finder *, const char *, usp_error *),
                           usp_error *error) {
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < list->count; i++)
        status = add(finder, list->items[i], error);
    return status;
}

static void warn_of_missing_folders(void) {
    for (size_t i = 0; i < folders.count; i++) {
        path_kind kind = kind_of_path(folders.items[i]);
        if (kind == PATH_FOLDER)
            continue;
        char message[1024];
        (void)snprintf(message, sizeof message, "--search %.900s: %s", folders.items[i],
                       kind == PATH_ABSENT ? "no such folder" : "is a file; give its folder");
        report_error(message);
    }
}

usp_finder *start_search(void) {
    usp_finder_options options = {
        .size = sizeof options,
        .flags = (no_own_path ? USP_FINDER_NO_OWN_PATH : 0U) |
                 (allow_mismatch ? USP_FINDER_ALLOW_MISMATCH : 0U),
        .cache_folder = cache_folder,
        .cache_bytes = cache_mebibytes << 20,
        .fetch = is_offline ? NULL : fetch,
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
    warn_of_missing_folders();
    /* A variable that was set for other tools is no reason to print no stack. */
    if (usp_finder_add_environment(finder, &error) != USP_OK)
        report_error(error.message);
    return finder;
}

void finish_search(void) {
    forget_attempts();
    usp_finder_destroy(finder);
#if USP_WITH_CURL
    usp_fetcher_destroy(fetcher);
#endif
}
