/* The settings of other tools: Microsoft's symbol path, and the variables of elfutils' debuginfod
 * client. One bad setting does not cost the user the others, so each list is read to its end and
 * the first mistake is the error. */
#include "symbols/finder/finder.h"

#include "base/folder.h"
#include "base/out_of_memory.h"
#include "base/stream.h"
#include "base/text.h"

#include <stdlib.h>

typedef struct {
    usp_status status;
    usp_error *error; /* The caller's, until a mistake has been put there. */
} outcome;

static void note(outcome *first, usp_status status) {
    if (status != USP_OK && first->status == USP_OK)
        *first = (outcome){status, NULL};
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

typedef usp_status (*folder_adder)(usp_finder *finder, const char *folder, usp_error *error);

/* One element: a folder, a URL, "srv*[cache*...]store", "symsrv*dll*[cache*...]store" or
 * "cache*folder", which sets `*shared_cache` for the elements after it. */
static usp_status add_element(usp_finder *finder, char *element, folder_adder add_folder,
                              const char **shared_cache, usp_error *error) {
    const char *keyword = strchr(element, '*') ? next_field(&element, "*") : "";
    bool sets_cache = usp_equal_ignoring_case(keyword, "cache");
    if (usp_equal_ignoring_case(keyword, "symsrv"))
        next_field(&element, "*");
    else if (keyword[0] && !sets_cache && !usp_equal_ignoring_case(keyword, "srv"))
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "a symbol path has \"%s*\" where srv*, symsrv* or cache* belongs", keyword);
    if (keyword[0]) /* A cache comes to exist with its first file. */
        add_folder = usp_finder_add_place;
    const char *cache = NULL;
    usp_status status = USP_OK;
    while (element && status == USP_OK) {
        const char *field = next_field(&element, "*");
        if (strstr(field, "://")) {
            usp_server server = {.url = field, .cache = cache ? cache : *shared_cache};
            status = usp_finder_add_server(finder, server, error);
        } else if (field[0]) {
            status = add_folder(finder, field, error);
            cache = cache ? cache : field;
        }
    }
    if (sets_cache)
        *shared_cache = cache;
    return status;
}

static usp_status add_elements(usp_finder *finder, const char *list, folder_adder add_folder,
                               usp_error *error) {
    char *rest = usp_arena_string(&finder->arena, list);
    if (!rest)
        return usp_fail_no_memory(error);
    const char *shared_cache = NULL;
    outcome first = {USP_OK, error};
    while (rest)
        note(&first,
             add_element(finder, next_field(&rest, ";"), add_folder, &shared_cache, first.error));
    return first.status;
}

usp_status usp_finder_add_symbol_path(usp_finder *finder, const char *list, usp_error *error) {
    return add_elements(finder, list, usp_finder_add_folder, error);
}

/* The variable serves every project of its user, and may name shares that are slow to reach. */
static usp_status add_standing_symbol_path(usp_finder *finder, const char *list, usp_error *error) {
    return add_elements(finder, list, usp_finder_add_place, error);
}

usp_status usp_finder_add_debuginfod(usp_finder *finder, const char *urls, usp_error *error) {
    char *rest = usp_arena_string(&finder->arena, urls);
    if (!rest)
        return usp_fail_no_memory(error);
    usp_server server = {.is_debuginfod = true};
    outcome first = {USP_OK, error};
    while (rest) {
        const char *word = server.url = next_field(&rest, " \t\r\n");
        if (strncmp(word, "ima:", 4) == 0) {
            /* A misspelt policy must not let unsigned files in. */
            server.needs_signatures = strcmp(word, "ima:ignore") != 0;
            if (server.needs_signatures && strcmp(word, "ima:enforcing") != 0)
                note(&first, usp_fail(first.error, USP_ERROR_ARGUMENT,
                                      "\"%s\" is neither ima:enforcing nor ima:ignore", word));
        } else if (word[0]) {
            note(&first, usp_finder_add_server(finder, server, first.error));
        }
    }
    return first.status;
}

/* Leaves `*number` alone on failure. A negative number counts as 0. */
static usp_status read_number(const char *text, uint64_t *number, usp_error *error) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t")])
        return usp_fail(error, USP_ERROR_ARGUMENT, "\"%s\" is not a whole number", text);
    *number = value < 0 ? 0 : (uint64_t)value;
    return USP_OK;
}

static usp_status read_count(const char *text, uint32_t *count, usp_error *error) {
    uint64_t number = *count;
    usp_status status = read_number(text, &number, error);
    *count = (uint32_t)usp_min(number, UINT32_MAX);
    return status;
}

static usp_status set_retries(usp_finder *finder, const char *text, usp_error *error) {
    return read_count(text, &finder->debuginfod.retries, error);
}

static usp_status set_timeout(usp_finder *finder, const char *text, usp_error *error) {
    uint32_t *seconds = &finder->debuginfod.terms.timeout_seconds;
    usp_status status = read_count(text, seconds, error);
    if (!*seconds)
        *seconds = UINT32_MAX;
    return status;
}

static usp_status set_max_time(usp_finder *finder, const char *text, usp_error *error) {
    return read_count(text, &finder->debuginfod.terms.max_seconds, error);
}

static usp_status set_max_size(usp_finder *finder, const char *text, usp_error *error) {
    return read_number(text, &finder->debuginfod.terms.max_bytes, error);
}

static usp_status set_cache(usp_finder *finder, const char *folder, usp_error *error) {
    if (!finder->has_default_cache)
        return USP_OK;
    finder->debuginfod.cache = usp_arena_string(&finder->arena, folder);
    return finder->debuginfod.cache ? USP_OK : usp_fail_no_memory(error);
}

static usp_status set_certificates(usp_finder *finder, const char *folders, usp_error *error) {
    const char *copy = usp_arena_string(&finder->arena, folders);
    if (!copy)
        return usp_fail_no_memory(error);
    finder->certificate_path = copy;
    return USP_OK;
}

static usp_status list_headers(usp_finder *finder, usp_span text, usp_error *error) {
    char *rest = usp_arena_text(&finder->arena, text.data, text.size);
    /* A header takes at least a letter and a newline. */
    const char **headers = usp_arena_alloc(&finder->arena, text.size / 2 + 1, sizeof *headers);
    if (!rest || !headers)
        return usp_fail_no_memory(error);
    uint32_t count = 0;
    while (rest) {
        const char *line = next_field(&rest, "\r\n");
        if (line[0])
            headers[count++] = line;
    }
    finder->debuginfod.terms.headers = headers;
    finder->debuginfod.terms.header_count = count;
    return USP_OK;
}

static usp_status set_headers(usp_finder *finder, const char *path, usp_error *error) {
    enum { LARGEST = 64 * 1024 };
    usp_input input;
    usp_status status = usp_input_open(&input, path, error);
    if (status != USP_OK)
        return status;
    usp_span text = usp_input_peek(&input, LARGEST + 1);
    if (text.size > LARGEST)
        status = usp_fail(error, USP_ERROR_LIMIT, "%s: is larger than 64 KiB", path);
    else if (text.size)
        status = list_headers(finder, text, error);
    return usp_input_finish(&input, status, path, error);
}

usp_status usp_finder_add_environment(usp_finder *finder, usp_error *error) {
    static const struct {
        const char *name;
        usp_status (*apply)(usp_finder *finder, const char *value, usp_error *error);
    } variables[] = {
        {"DEBUGINFOD_URLS", usp_finder_add_debuginfod},
        {"DEBUGINFOD_RETRY_LIMIT", set_retries},
        {"DEBUGINFOD_TIMEOUT", set_timeout},
        {"DEBUGINFOD_MAXTIME", set_max_time},
        {"DEBUGINFOD_MAXSIZE", set_max_size},
        {"DEBUGINFOD_CACHE_PATH", set_cache},
        {"DEBUGINFOD_HEADERS_FILE", set_headers},
        {"DEBUGINFOD_IMA_CERT_PATH", set_certificates},
        {"_NT_SYMBOL_PATH", add_standing_symbol_path},
    };
    usp_oom_mark mark = usp_mark_oom();
    outcome first = {USP_OK, error};
    for (size_t i = 0; i < USP_COUNT(variables); i++) {
        char *value = usp_environment(variables[i].name);
        if (value && value[0])
            note(&first, usp_blame(first.error, variables[i].apply(finder, value, first.error),
                                   variables[i].name));
        usp_free(value);
    }
    return usp_oom_since(mark) ? usp_fail_no_memory(error) : first.status;
}
