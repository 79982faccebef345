/* Asking a server for a file: under which names, how often, and when not to. */
#include "symbols/finder/cache.h"
#include "symbols/finder/cache_index.h"
#include "symbols/finder/download.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SECOND_NS UINT64_C(1000000000)
enum { DOWN_SECONDS = 60 };

/* One search at one server. */
typedef struct {
    usp_search *search;
    usp_server *server;
    usp_download_terms terms;
    uint32_t retries;
    const char *cache;
    const char *key; /* In the cache. */
    bool is_accepted;
} inquiry;

/* What to do with a body. `place` is its URL, as reports show it. */
typedef usp_status (*receiver)(inquiry *ask, const usp_download *download, const char *place,
                               usp_error *error);

/* Files whose signatures were verified are kept apart from those that anyone could have sent. */
static const char *cache_key(usp_wanted *wanted, const usp_server *server) {
    const char *key = server->is_debuginfod ? wanted->debuginfod_key : wanted->store_key;
    return key && server->needs_signatures ? usp_wanted_format(wanted, "signed/%s", key) : key;
}

static const char *cache_of(const usp_finder *finder, const usp_server *server) {
    return server->cache ? server->cache : usp_protocol_of(finder, server)->cache;
}

bool usp_search_cache(usp_search *search, const usp_server *server) {
    return usp_cache_offer(search, cache_of(search->finder, server),
                           cache_key(&search->wanted, server));
}

static const char *url_of(const inquiry *ask, const char *key) {
    usp_wanted *wanted = &ask->search->wanted;
    char *escaped = key ? usp_arena_alloc(&wanted->arena, strlen(key) + 1, 3) : NULL;
    if (!escaped)
        return NULL;
    for (char *end = escaped; *key; key++) {
        char letter = (char)(*key | 0x20);
        if ((letter >= 'a' && letter <= 'z') || strchr("0123456789/._-~", *key))
            *end++ = *key;
        else
            end += snprintf(end, 4, "%%%02X", (uint8_t)*key);
    }
    return usp_wanted_format(wanted, "%s/%s", ask->server->url, escaped);
}

static const char *without_password(const inquiry *ask, const char *url) {
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    const char *at = memchr(host, '@', strcspn(host, "/"));
    return at ? usp_wanted_format(&ask->search->wanted, "%.*s%s", (int)(host - url), url, at + 1)
              : url;
}

static bool is_down(const inquiry *ask) {
    usp_mutex_lock(&ask->search->finder->lock);
    bool down = usp_now_ns() < ask->server->down_until_ns;
    usp_mutex_unlock(&ask->search->finder->lock);
    return down;
}

static void mark_down(const inquiry *ask) {
    usp_mutex_lock(&ask->search->finder->lock);
    ask->server->down_until_ns = usp_now_ns() + DOWN_SECONDS * SECOND_NS;
    usp_mutex_unlock(&ask->search->finder->lock);
}

static usp_status check_may_ask(const inquiry *ask, const char *url, usp_error *error) {
    const usp_finder_options *options = &ask->search->finder->options;
    if (!ask->cache)
        return usp_fail_no_cache(error);
    if (is_down(ask))
        return usp_fail(error, USP_ERROR_IO, "not asked: the server failed a moment ago");
    if (usp_cache_index_has_miss(options, ask->cache, url))
        return usp_fail(error, USP_ERROR_NOT_FOUND,
                        "not asked: the server lacked it less than %" PRIu32 " seconds ago",
                        options->miss_seconds);
    return USP_OK;
}

static usp_status download_with_retries(inquiry *ask, const char *url, const char *place,
                                        receiver receive, usp_error *error) {
    usp_download download;
    usp_status status;
    uint32_t retries = ask->retries;
    do {
        status = usp_download_run(&download, &ask->search->finder->options, &ask->terms, url,
                                  ask->cache, error);
        if (status == USP_OK) {
            status = receive(ask, &download, place, error);
            usp_scratch_discard(&download.file);
            if (!(download.notes & USP_DOWNLOAD_UNFRAMED)) /* It would come the same again. */
                return status;
        }
    } while (status == USP_ERROR_IO && download.refusal == USP_OK && retries--);
    bool is_unreachable = status == USP_ERROR_IO && download.refusal == USP_OK &&
                          !(download.notes & USP_DOWNLOAD_ANSWERED);
    if (is_unreachable || status == USP_ERROR_TIMEOUT)
        mark_down(ask);
    if (status == USP_ERROR_NOT_FOUND)
        usp_cache_index_add_miss(ask->cache, url);
    return status;
}

/* Some hosts answer "forbidden" for whatever they lack. */
static bool is_absence(usp_status status) {
    return status == USP_ERROR_NOT_FOUND || status == USP_ERROR_PERMISSION;
}

/* A NULL key is one that the server lacks. */
static usp_status get(inquiry *ask, const char *key, receiver receive) {
    const char *url = url_of(ask, key), *place = url ? without_password(ask, url) : NULL;
    if (!place)
        return USP_ERROR_NOT_FOUND;
    if (!ask->search->finder->options.fetch) { /* As the user wished, so not a failure. */
        static const usp_error off = {USP_ERROR_UNSUPPORTED, "not asked: downloads are off"};
        usp_search_report(ask->search, place, &off);
        return off.status;
    }
    usp_error error;
    usp_status status = check_may_ask(ask, url, &error);
    if (status == USP_OK)
        status = download_with_retries(ask, url, place, receive, &error);
    if (status != USP_OK)
        usp_search_fail(ask->search, place, &error);
    return status;
}

static usp_status receive_file(inquiry *ask, const usp_download *download, const char *place,
                               usp_error *error) {
    usp_arrival arrival = {.path = download->file.path,
                           .name = place,
                           .is_unframed = download->notes & USP_DOWNLOAD_UNFRAMED};
    return usp_cache_admit(ask->search, arrival, ask->cache, ask->key, &ask->is_accepted, error);
}

static usp_status receive_pointer(inquiry *ask, const usp_download *download, const char *place,
                                  usp_error *error) {
    (void)error;
    ask->is_accepted = usp_search_pointer(ask->search, download->file.path, place);
    return USP_OK;
}

static usp_status receive_mark(inquiry *ask, const usp_download *download, const char *place,
                               usp_error *error) {
    (void)download, (void)error;
    usp_search_report(ask->search, place, NULL);
    return USP_OK;
}

/* Tries each name that a store may have for the file. True if it has none of them. */
static bool store_lacks(inquiry *ask, usp_tiers tiers) {
    usp_wanted *wanted = &ask->search->wanted;
    for (size_t i = 0; i < wanted->server_key_count; i++) {
        const char *key = wanted->server_keys[i];
        receiver receive = key == wanted->pointer_key ? receive_pointer : receive_file;
        if (!is_absence(
                get(ask, tiers == USP_TWO_TIERS ? usp_two_tier_key(wanted, key) : key, receive)))
            return false;
    }
    return true;
}

/* Stores `learnt` if that says anything, and returns what is known. */
static usp_tiers update_tiers(const inquiry *ask, usp_tiers learnt) {
    usp_mutex_lock(&ask->search->finder->lock);
    if (learnt != USP_TIERS_UNKNOWN)
        ask->server->tiers = learnt;
    usp_tiers known = ask->server->tiers;
    usp_mutex_unlock(&ask->search->finder->lock);
    return known;
}

/* A store with two tiers has an index2.txt at its root. Few do, so it is sought after a miss. */
static void ask_store(inquiry *ask) {
    usp_tiers tiers = update_tiers(ask, USP_TIERS_UNKNOWN);
    bool may_have_two = ask->search->wanted.pointer_key != NULL; /* Only symstore makes them. */
    if (!store_lacks(ask, may_have_two ? tiers : USP_ONE_TIER) || !may_have_two ||
        tiers != USP_TIERS_UNKNOWN)
        return;
    usp_status status = get(ask, "index2.txt", receive_mark);
    if (status == USP_OK)
        store_lacks(ask, update_tiers(ask, USP_TWO_TIERS));
    else if (is_absence(status))
        update_tiers(ask, USP_ONE_TIER);
}

bool usp_search_server(usp_search *search, usp_server *server) {
    const usp_protocol *protocol = usp_protocol_of(search->finder, server);
    inquiry ask = {
        .search = search,
        .server = server,
        .terms = protocol->terms,
        .retries = protocol->retries,
        .cache = cache_of(search->finder, server),
        .key = cache_key(&search->wanted, server),
    };
    if (server->needs_signatures)
        ask.terms.certificate_path = search->finder->certificate_path;
    if (server->is_debuginfod)
        get(&ask, search->wanted.debuginfod_key, receive_file);
    else
        ask_store(&ask);
    return ask.is_accepted;
}
