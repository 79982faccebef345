/* How files enter a cache: by one rename, after they have proved to be whole and the ones wanted.
 * So other processes see all of a file or nothing, and no lock is needed. */
#ifndef USP_SYMBOLS_FINDER_CACHE_H
#define USP_SYMBOLS_FINDER_CACHE_H

#include "symbols/finder/finder.h"

/* A file that is to enter a cache. */
typedef struct usp_arrival {
    const char *path; /* Unless it is compressed, this very file is renamed. */
    const char *name; /* Where it came from, for messages. */
    bool is_unframed; /* As USP_DOWNLOAD_UNFRAMED. */
} usp_arrival;

/* Puts the file, expanded if it is compressed, at `cache`/`key` and offers it from there. One that
 * may be whole, but is not known to be, is offered without being kept. `*is_accepted` is the
 * outcome of the offer. One that seems to have been cut on its way is USP_ERROR_IO. */
usp_status usp_cache_admit(usp_search *search, usp_arrival arrival, const char *cache,
                           const char *key, bool *is_accepted, usp_error *error);

/* Offers the file at `cache`/`key`; either may be NULL. */
bool usp_cache_offer(usp_search *search, const char *cache, const char *key);

/* Offers a file of a local store, by way of the cache if it is compressed, as app.pd_ is. */
bool usp_cache_offer_stored(usp_search *search, const char *path);

usp_status usp_fail_no_cache(usp_error *error);

#endif
