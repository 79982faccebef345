/* Downloads over HTTP and HTTPS for the finder. This is libunspool-fetch, a library of its own on
 * top of libcurl, so that libunspool itself has no network code. */
#ifndef UNSPOOL_FETCH_H
#define UNSPOOL_FETCH_H

#include <unspool/finder.h>

typedef struct usp_fetcher usp_fetcher;

/* Called on the downloading thread as a body arrives, and once more, with `is_done`, when a body
 * that had begun ends in any way. `total` is 0 if the server did not say. */
typedef void (*usp_progress_fn)(void *context, const char *url, uint64_t received, uint64_t total,
                                uint32_t is_done);

typedef struct usp_fetcher_options {
    uint32_t size;
    /* Give up on a server that sends next to nothing for this long. By default the download's terms
     * decide, which give debuginfod 90 seconds; otherwise it is 30. */
    uint32_t timeout_seconds;
    uint64_t max_bytes; /* The largest file to accept; 16 GiB by default. */
    usp_progress_fn on_progress;
    void *progress_context; /* Must outlive the fetcher. */
} usp_fetcher_options;

/* Initialises libcurl, which before version 7.84 is not thread-safe. */
USP_API usp_status usp_fetcher_create(const usp_fetcher_options *options, usp_fetcher **fetcher,
                                      usp_error *error);
USP_API void usp_fetcher_destroy(usp_fetcher *fetcher);

/* A usp_fetch_fn whose context is a usp_fetcher. */
USP_API usp_status usp_fetcher_fetch(void *fetcher, const char *url, usp_download *download,
                                     usp_error *error);

#endif
