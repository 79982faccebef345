/* The finder's state, and one search for one file. */
#ifndef USP_SYMBOLS_FINDER_FINDER_H
#define USP_SYMBOLS_FINDER_FINDER_H

#include "base/alloc.h"
#include "symbols/finder/catalog.h"
#include "symbols/finder/layout.h"
#include "symbols/finder/listing.h"

#include <unspool/finder.h>

/* How often a failed download is tried again. */
enum { USP_DEFAULT_RETRIES = 2 };

/* What holds for all servers of one protocol. */
typedef struct usp_protocol {
    usp_download_terms terms;
    uint32_t retries;
    const char *cache; /* For servers without one of their own. NULL if there is none. */
} usp_protocol;

typedef enum usp_tiers { USP_TIERS_UNKNOWN, USP_ONE_TIER, USP_TWO_TIERS } usp_tiers;

typedef struct usp_server {
    const char *url; /* Without a final slash. */
    bool is_debuginfod;
    bool needs_signatures; /* Under "ima:enforcing". */
    const char *cache;     /* NULL for its protocol's. */
    /* The finder's lock guards these two. */
    uint64_t down_until_ns;
    usp_tiers tiers;
} usp_server;

struct usp_finder {
    usp_finder_options options;
    bool has_default_cache;
    usp_protocol stores, debuginfod;
    const char *certificate_path; /* For servers that need signatures. */
    USP_VECTOR(const char *) folders;
    USP_VECTOR(usp_server) servers;
    usp_listings listings;
    usp_catalogs catalogs;
    usp_mutex lock;
    usp_arena arena;
};

/* Both copy the name, and check nothing. */
usp_status usp_finder_add_place(usp_finder *finder, const char *folder, usp_error *error);
usp_status usp_finder_add_server(usp_finder *finder, usp_server server, usp_error *error);

static inline const usp_protocol *usp_protocol_of(const usp_finder *finder,
                                                  const usp_server *server) {
    return server->is_debuginfod ? &finder->debuginfod : &finder->stores;
}

typedef struct usp_search {
    usp_finder *finder;
    const usp_module_info *module;
    usp_file_kind kind;
    usp_request *request;
    usp_wanted wanted;
    bool found_no_match; /* Some file was refused for its id. */
} usp_search;

/* Tells the finder's observer. `error` is NULL for a success. */
void usp_search_report(const usp_search *search, const char *place, const usp_error *error);

/* Reports a failure, and keeps it as the reason to give should no other place have the file. */
void usp_search_fail(const usp_search *search, const char *place, const usp_error *error);

/* Offers a local file and reports the outcome. True if it was accepted. */
bool usp_search_offer(usp_search *search, const char *path);

/* Offers the file that the file.ptr at `path` points to. `place` names the pointer in reports. */
bool usp_search_pointer(usp_search *search, const char *path, const char *place);

/* Offers the file at the module's own path, or those beside it. */
bool usp_search_own_path(usp_search *search);

/* Offers what usp_finder_keep has put in the cache. */
bool usp_search_kept(usp_search *search);

/* These look in a server's cache, and ask the server. */
bool usp_search_cache(usp_search *search, const usp_server *server);
bool usp_search_server(usp_search *search, usp_server *server);

#endif
