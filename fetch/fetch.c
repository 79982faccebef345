#include "libcurl.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/fetch.h>

enum { DEFAULT_TIMEOUT_SECONDS = 30, SLOWEST_BYTES_PER_SECOND = 1024, MOST_REDIRECTS = 10 };
#define DEFAULT_MAX_BYTES (UINT64_C(16) << 30)

struct usp_fetcher {
    usp_fetcher_options options;
    usp_libcurl curl;
};

typedef struct {
    const usp_fetcher_options *options;
    const usp_libcurl *curl;
    CURL *handle;
    const char *url;
    usp_download *download;
    uint64_t received;
    usp_status status; /* Why we stopped it ourselves. */
    usp_error *error;
} transfer;

static usp_status fail(usp_error *error, usp_status status, const char *message) {
    if (error) {
        error->status = status;
        (void)snprintf(error->message, sizeof error->message, "%s", message);
    }
    return status;
}

usp_status usp_fetcher_create(const usp_fetcher_options *options, usp_fetcher **fetcher,
                              usp_error *error) {
    *fetcher = NULL;
    usp_libcurl curl;
    usp_status status = usp_libcurl_find(&curl, error);
    if (status != USP_OK)
        return status;
    if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(error, USP_ERROR_UNSUPPORTED, "libcurl could not be initialised");
    usp_fetcher *made = calloc(1, sizeof *made);
    if (!made) {
        curl.global_cleanup();
        return fail(error, USP_ERROR_NO_MEMORY, "out of memory");
    }
    made->curl = curl;
    if (options)
        memcpy(&made->options, options,
               options->size < sizeof *options ? options->size : sizeof *options);
    if (!made->options.timeout_seconds)
        made->options.timeout_seconds = DEFAULT_TIMEOUT_SECONDS;
    if (!made->options.max_bytes)
        made->options.max_bytes = DEFAULT_MAX_BYTES;
    *fetcher = made;
    return USP_OK;
}

void usp_fetcher_destroy(usp_fetcher *fetcher) {
    if (fetcher)
        fetcher->curl.global_cleanup();
    free(fetcher);
}

static void report_progress(const transfer *body, bool is_done) {
    if (!body->options->on_progress || !body->received)
        return;
    curl_off_t total = 0;
    body->curl->easy_getinfo(body->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    /* The length of a body that travels compressed says nothing of what we receive. */
    if (total < 0 || (uint64_t)total < body->received)
        total = 0;
    body->options->on_progress(body->options->progress_context, body->url, body->received,
                               (uint64_t)total, is_done);
}

static size_t receive(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    transfer *body = context;
    body->received += size;
    body->status = body->received > body->options->max_bytes
                       ? fail(body->error, USP_ERROR_LIMIT, "is larger than downloads may be")
                       : usp_download_write(body->download, bytes, size, body->error);
    report_progress(body, false);
    return body->status == USP_OK ? size : 0;
}

static void configure(transfer *body, char reason[CURL_ERROR_SIZE]) {
    const usp_libcurl *curl = body->curl;
    CURL *handle = body->handle;
    long timeout = (long)body->options->timeout_seconds;
    curl->easy_setopt(handle, CURLOPT_URL, body->url);
    /* A server must not be able to redirect us to a local file or another kind of service. */
#if LIBCURL_VERSION_NUM >= 0x075500
    curl->easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https,file");
    curl->easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
#else
    curl->easy_setopt(handle, CURLOPT_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS | CURLPROTO_FILE);
    curl->easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS, CURLPROTO_HTTP | CURLPROTO_HTTPS);
#endif
    curl->easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl->easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl->easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "");
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "unspool");
    curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
    curl->easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
    curl->easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, (long)SLOWEST_BYTES_PER_SECOND);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl->easy_setopt(handle, CURLOPT_WRITEDATA, body);
    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
}

static usp_status status_of_answer(long code) {
    if (code == 404 || code == 410)
        return USP_ERROR_NOT_FOUND;
    if (code == 401 || code == 403)
        return USP_ERROR_PERMISSION;
    return code >= 500 || code == 429 ? USP_ERROR_IO : USP_ERROR_FORMAT;
}

static usp_status outcome(const transfer *body, CURLcode result, char reason[CURL_ERROR_SIZE]) {
    if (result == CURLE_OK || body->status != USP_OK)
        return body->status;
    if (result == CURLE_HTTP_RETURNED_ERROR) {
        long code = 0;
        body->curl->easy_getinfo(body->handle, CURLINFO_RESPONSE_CODE, &code);
        (void)snprintf(reason, CURL_ERROR_SIZE, "the server answered HTTP %ld", code);
        return fail(body->error, status_of_answer(code), reason);
    }
    usp_status status = result == CURLE_OPERATION_TIMEDOUT       ? USP_ERROR_TIMEOUT
                        : result == CURLE_FILE_COULDNT_READ_FILE ? USP_ERROR_NOT_FOUND
                                                                 : USP_ERROR_IO;
    return fail(body->error, status, reason[0] ? reason : body->curl->easy_strerror(result));
}

usp_status usp_fetcher_fetch(void *fetcher, const char *url, usp_download *download,
                             usp_error *error) {
    const usp_libcurl *curl = &((usp_fetcher *)fetcher)->curl;
    transfer body = {
        .options = &((usp_fetcher *)fetcher)->options,
        .curl = curl,
        .handle = curl->easy_init(),
        .url = url,
        .download = download,
        .error = error,
    };
    if (!body.handle)
        return fail(error, USP_ERROR_NO_MEMORY, "out of memory");
    char reason[CURL_ERROR_SIZE] = "";
    configure(&body, reason);
    usp_status status = outcome(&body, curl->easy_perform(body.handle), reason);
    report_progress(&body, true);
    curl->easy_cleanup(body.handle);
    return status;
}
