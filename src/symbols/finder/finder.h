/* The finder's state, and one search for one file. */
#ifndef USP_SYMBOLS_FINDER_FINDER_H
#define USP_SYMBOLS_FINDER_FINDER_H

#include "base/alloc.h"
#include "symbols/finder/layout.h"
#include "symbols/finder/listing.h"

#include <unspool/finder.h>

typedef struct usp_server {
    const char *url; /* Without a final slash. */
    bool is_debuginfod;
    const char *cache;      /* NULL if there is nowhere to put files. */
    uint64_t down_until_ns; /* Guarded by the finder's lock. */
} usp_server;

struct usp_finder {
    usp_finder_options options;
    USP_VECTOR(const char *) folders;
    USP_VECTOR(usp_server) servers;
    usp_listings listings;
    usp_mutex lock;
    usp_arena arena;
};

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

/* Offers a local file and reports the outcome. True if it was accepted. */
bool usp_search_offer(usp_search *search, const char *path);

/* Looks in a server's cache and then asks the server. */
bool usp_search_cache(usp_search *search, const usp_server *server);
bool usp_search_server(usp_search *search, usp_server *server);

/* Expands a local cabinet, such as app.pd_, into the cache and offers its content. */
bool usp_search_cabinet(usp_search *search, const char *path);

#endif
