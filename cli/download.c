#include "download.h"

#include "console.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>
#include <unspool/fetch.h>

#if USP_WITH_CURL

static usp_fetcher *fetcher;

/* One line that rewrites itself, and is gone when the download is. */
static void show_download(void *context, const char *url, uint64_t received, uint64_t total,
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

/* For a standard error that is no terminal: a line for each download. */
static void log_download(void *context, const char *url, uint64_t received, uint64_t total,
                         uint32_t is_done) {
    (void)context, (void)total;
    if (!is_done)
        return;
    const char *slash = strrchr(url, '/');
    (void)fputs("Downloading ", stderr);
    write_text(stderr, slash ? slash + 1 : url);
    (void)fprintf(stderr, ": %.1f MB\n", (double)received / 1e6);
}

static usp_progress_fn choose_progress(void) {
    return is_terminal(stderr)             ? show_download
           : getenv("DEBUGINFOD_PROGRESS") ? log_download
                                           : NULL;
}

/* Starting libcurl takes time that most runs need not spend. */
usp_status download_file(void *timeout_seconds, const char *url, usp_download *download,
                         usp_error *error) {
    const uint64_t *seconds = timeout_seconds;
    usp_fetcher_options options = {.size = sizeof options,
                                   .timeout_seconds = (uint32_t)*seconds,
                                   .on_progress = choose_progress()};
    usp_status status = fetcher ? USP_OK : usp_fetcher_create(&options, &fetcher, error);
    return status == USP_OK ? usp_fetcher_fetch(fetcher, url, download, error) : status;
}

void finish_downloads(void) {
    usp_fetcher_destroy(fetcher);
}
#else

usp_status download_file(void *timeout_seconds, const char *url, usp_download *download,
                         usp_error *error) {
    (void)timeout_seconds, (void)url, (void)download;
    *error = (usp_error){USP_ERROR_UNSUPPORTED, "not asked: this build has no libcurl"};
    return error->status;
}

void finish_downloads(void) {
}
#endif
