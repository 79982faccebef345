/* Servers and the cache. A file enters the cache by one rename, after it has proved to be the one
 * wanted, so other processes see all of it or nothing and no lock is needed. */
#include "symbols/finder/finder.h"

#include "base/folder.h"
#include "symbols/finder/cabinet.h"
#include "symbols/finder/ledger.h"
#include "unwind/request.h"

#include <inttypes.h>
#include <stdio.h>

#define SECOND_NS UINT64_C(1000000000)
enum { DOWN_SECONDS = 60 };

struct usp_download {
    usp_scratch_file file;
    bool has_failed; /* The fault is the disk's, not the server's. */
};

usp_status usp_download_write(usp_download *download, const void *bytes, size_t size,
                              usp_error *error) {
    usp_status status = usp_scratch_write(&download->file, bytes, size, error);
    download->has_failed |= status != USP_OK;
    return status;
}

static usp_status verify(const usp_search *search, const char *path, usp_error *error) {
    usp_file file;
    usp_status status = usp_file_open(&file, path, error);
    if (status != USP_OK)
        return status;
    usp_arena arena = {0};
    usp_image image = {0};
    usp_image_source source = {.file = file.bytes, .cpu = search->module->cpu};
    if (usp_span_starts_with(file.bytes, "<", 1))
        status = usp_fail(error, USP_ERROR_FORMAT, "is a web page, not the file");
    else
        status = usp_image_read(&source, &arena, &image, error);
    if (status == USP_OK)
        status = usp_check_identity(search->module, &image, error);
    if (status == USP_OK && !image.code_id[0] && !image.debug_id[0])
        status = usp_fail(error, USP_ERROR_MISMATCH, "has no id to show that it is the right file");
    usp_arena_free(&arena);
    usp_file_close(&file);
    return status;
}

static usp_status admit(const usp_search *search, const char *from, const char *to,
                        usp_error *error) {
    usp_status status = verify(search, from, error);
    if (status == USP_OK)
        status = usp_folder_create_for(to, error);
    return status == USP_OK ? usp_path_rename(from, to, error) : status;
}

static usp_status admit_cabinet(const usp_search *search, const char *cabinet, const char *cache,
                                const char *to, usp_error *error) {
    usp_scratch_file expanded;
    usp_status status = usp_scratch_create(&expanded, cache, error);
    if (status != USP_OK)
        return status;
    usp_scratch_close(&expanded, NULL);
    status = usp_cabinet_expand(cabinet, expanded.path, error);
    if (status == USP_OK)
        status = admit(search, expanded.path, to, error);
    usp_scratch_discard(&expanded);
    return status;
}

static const char *cached_path(usp_search *search, const char *cache, const char *key) {
    return cache && key ? usp_wanted_format(&search->wanted, "%s/%s", cache, key) : NULL;
}

static usp_status fail_no_cache(usp_error *error) {
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "there is no cache folder to put it in");
}

bool usp_search_cabinet(usp_search *search, const char *path) {
    const char *cache = search->finder->options.cache_folder;
    const char *to = cached_path(search, cache, search->wanted.store_key);
    usp_error error;
    uint64_t modified_ns;
    usp_status status = to ? USP_OK : fail_no_cache(&error);
    if (to && usp_path_modified(to, &modified_ns))
        usp_ledger_touch(cache, search->wanted.store_key);
    else if (to && (status = admit_cabinet(search, path, cache, to, &error)) == USP_OK)
        usp_ledger_add(&search->finder->options, cache, search->wanted.store_key);
    if (status != USP_OK)
        usp_search_report(search, path, &error);
    return status == USP_OK && usp_search_offer(search, to);
}

static const char *key_on(const usp_search *search, const usp_server *server) {
    return server->is_debuginfod ? search->wanted.debuginfod_key : search->wanted.store_key;
}

bool usp_search_cache(usp_search *search, const usp_server *server) {
    const char *key = key_on(search, server);
    bool is_found = usp_search_offer(search, cached_path(search, server->cache, key));
    if (is_found)
        usp_ledger_touch(server->cache, key);
    return is_found;
}

static const char *url_of(usp_search *search, const usp_server *server, const char *key) {
    char *escaped = usp_arena_alloc(&search->wanted.arena, strlen(key) + 1, 3);
    if (!escaped)
        return NULL;
    for (char *end = escaped; *key; key++) {
        char letter = (char)(*key | 0x20);
        if ((letter >= 'a' && letter <= 'z') || strchr("0123456789/._-~", *key))
            *end++ = *key;
        else
            end += snprintf(end, 4, "%%%02X", (uint8_t)*key);
    }
    return usp_wanted_format(&search->wanted, "%s/%s", server->url, escaped);
}

static bool is_down(usp_finder *finder, const usp_server *server) {
    usp_mutex_lock(&finder->lock);
    bool down = usp_now_ns() < server->down_until_ns;
    usp_mutex_unlock(&finder->lock);
    return down;
}

static void mark_down(usp_finder *finder, usp_server *server) {
    usp_mutex_lock(&finder->lock);
    server->down_until_ns = usp_now_ns() + DOWN_SECONDS * SECOND_NS;
    usp_mutex_unlock(&finder->lock);
}

static usp_status download_to(usp_search *search, usp_server *server, const char *url,
                              bool is_cabinet, const char *to, usp_error *error) {
    const usp_finder_options *options = &search->finder->options;
    usp_download download = {0};
    usp_status status = usp_scratch_create(&download.file, server->cache, error);
    if (status != USP_OK)
        return status;
    usp_error_set(error, USP_ERROR_IO, "the download failed"); /* Should the callback not say. */
    status = error->status = options->fetch(options->fetch_context, url, &download, error);
    if ((status == USP_ERROR_IO || status == USP_ERROR_TIMEOUT) && !download.has_failed)
        mark_down(search->finder, server);
    if (status == USP_OK && download.has_failed) /* The callback let it pass. */
        status = usp_fail(error, USP_ERROR_IO, "the download could not be written to the cache");
    if (status == USP_OK)
        status = usp_scratch_close(&download.file, error);
    if (status == USP_OK)
        status = is_cabinet ? admit_cabinet(search, download.file.path, server->cache, to, error)
                            : admit(search, download.file.path, to, error);
    usp_scratch_discard(&download.file);
    return status;
}

static usp_status ask(usp_search *search, usp_server *server, const char *url, bool is_cabinet,
                      const char *to, usp_error *error) {
    usp_finder *finder = search->finder;
    if (!finder->options.fetch)
        return usp_fail(error, USP_ERROR_UNSUPPORTED, "not asked: downloads are off");
    if (!to)
        return fail_no_cache(error);
    if (is_down(finder, server))
        return usp_fail(error, USP_ERROR_IO, "not asked: the server failed a moment ago");
    if (usp_ledger_has_miss(&finder->options, server->cache, url))
        return usp_fail(error, USP_ERROR_NOT_FOUND,
                        "not asked: the server lacked it less than %" PRIu32 " seconds ago",
                        finder->options.miss_seconds);
    usp_status status = download_to(search, server, url, is_cabinet, to, error);
    if (status == USP_ERROR_NOT_FOUND)
        usp_ledger_add_miss(server->cache, url);
    if (status == USP_OK)
        usp_ledger_add(&finder->options, server->cache, key_on(search, server));
    return status;
}

/* Reports show a URL without the password that it may hold. */
static void report_url(usp_search *search, const char *url, const usp_error *error) {
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    const char *at = memchr(host, '@', strcspn(host, "/"));
    if (at)
        url = usp_wanted_format(&search->wanted, "%.*s%s", (int)(host - url), url, at + 1);
    if (url)
        usp_search_report(search, url, error);
}

bool usp_search_server(usp_search *search, usp_server *server) {
    const char *keys[] = {key_on(search, server),
                          server->is_debuginfod ? NULL : search->wanted.cabinet_key};
    const char *to = cached_path(search, server->cache, keys[0]);
    for (size_t i = 0; i < USP_COUNT(keys); i++) {
        const char *url = keys[i] ? url_of(search, server, keys[i]) : NULL;
        if (!url)
            break;
        usp_error error;
        usp_status status = ask(search, server, url, i == 1, to, &error);
        report_url(search, url, status == USP_OK ? NULL : &error);
        if (status == USP_OK)
            return usp_search_offer(search, to);
        /* Some hosts answer "forbidden" for whatever they lack. */
        if (status != USP_ERROR_NOT_FOUND && status != USP_ERROR_PERMISSION)
            break;
    }
    return false;
}
