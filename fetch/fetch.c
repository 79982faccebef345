#include "ima.h"
#include "libcurl.h"

#include <ctype.h>
#include <inttypes.h>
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
    const usp_download_terms *terms;
    struct curl_slist *headers;
    bool is_chunked;
    usp_ima_check *signature;
    const char *signature_problem; /* Why there is no `signature`, if the server sent one. */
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
    static const usp_fetcher_options defaults = {0};
    enum { FIRST_SIZE = offsetof(usp_fetcher_options, progress_context) + sizeof(void *) };
    *fetcher = NULL;
    if (options && options->size <= sizeof options->size &&
        memcmp((const char *)options, (const char *)&defaults, FIRST_SIZE) != 0)
        return fail(error, USP_ERROR_ARGUMENT,
                    "the `size` of a usp_fetcher_options is too small, so its other fields cannot "
                    "be read; set it to sizeof(usp_fetcher_options)");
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

static usp_status check_signature(const transfer *body) {
    const char *problem = body->signature
                              ? usp_ima_verify(body->signature, body->terms->certificate_path)
                          : body->signature_problem ? body->signature_problem
                                                    : "it has no signature";
    if (!problem) {
        usp_download_note(body->download, USP_DOWNLOAD_SIGNED);
        return USP_OK;
    }
    char message[128];
    (void)snprintf(message, sizeof message, "is refused under ima:enforcing: %s", problem);
    return fail(body->error, USP_ERROR_PERMISSION, message);
}

static size_t receive(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    transfer *body = context;
    if (body->terms->certificate_path && !body->signature) {
        body->status = check_signature(body);
        return 0;
    }
    if (body->signature)
        usp_ima_add(body->signature, bytes, size);
    body->received += size;
    body->status = body->received > body->options->max_bytes
                       ? fail(body->error, USP_ERROR_LIMIT, "is larger than downloads may be")
                       : usp_download_write(body->download, bytes, size, body->error);
    report_progress(body, false);
    return body->status == USP_OK ? size : 0;
}

static bool has_word(const char *text, size_t size, const char *lower_case) {
    size_t i = 0;
    while (lower_case[i] && i < size && tolower((unsigned char)text[i]) == lower_case[i])
        i++;
    return !lower_case[i];
}

/* Each response of a chain of redirects begins with its status line. */
static size_t receive_header(char *line, size_t one, size_t size, void *context) {
    (void)one;
    transfer *body = context;
    if (has_word(line, size, "http/"))
        body->is_chunked = false;
    for (size_t i = 0; has_word(line, size, "transfer-encoding:") && i < size; i++)
        body->is_chunked |= has_word(line + i, size - i, "chunked");
    static const char name[] = "x-debuginfod-imasignature:";
    if (body->terms->certificate_path && !body->received && has_word(line, size, name)) {
        usp_ima_end(body->signature);
        body->signature =
            usp_ima_begin(line + strlen(name), size - strlen(name), &body->signature_problem);
    }
    return size;
}

/* Whether libcurl would have noticed a cut. */
static bool is_framed(const transfer *body) {
    curl_off_t length = -1;
    long version = 0;
    body->curl->easy_getinfo(body->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    body->curl->easy_getinfo(body->handle, CURLINFO_HTTP_VERSION, &version);
    return length >= 0 || body->is_chunked || version >= CURL_HTTP_VERSION_2_0;
}

static bool add_header(transfer *body, const char *header) {
    struct curl_slist *longer = body->curl->slist_append(body->headers, header);
    if (longer)
        body->headers = longer;
    return longer != NULL;
}

static bool list_headers(transfer *body) {
    bool has_memory = true;
    for (uint32_t i = 0; has_memory && i < body->terms->header_count; i++)
        has_memory = add_header(body, body->terms->headers[i]);
    /* This spares a server that passes requests on the download of what we would refuse. */
    char limit[48];
    (void)snprintf(limit, sizeof limit, "X-DEBUGINFOD-MAXSIZE: %" PRIu64, body->terms->max_bytes);
    return has_memory && (!body->terms->max_bytes || add_header(body, limit));
}

/* libcurl counts milliseconds in an int. That leaves 24 days to stand for "never". */
static long as_timeout(uint32_t seconds) {
    return seconds < INT32_MAX / 1000 ? (long)seconds : INT32_MAX / 1000;
}

static void set_limits(const transfer *body) {
    const usp_libcurl *curl = body->curl;
    long timeout = as_timeout(body->options->timeout_seconds ? body->options->timeout_seconds
                              : body->terms->timeout_seconds ? body->terms->timeout_seconds
                                                             : DEFAULT_TIMEOUT_SECONDS);
    curl->easy_setopt(body->handle, CURLOPT_CONNECTTIMEOUT, timeout);
    curl->easy_setopt(body->handle, CURLOPT_LOW_SPEED_TIME, timeout);
    curl->easy_setopt(body->handle, CURLOPT_LOW_SPEED_LIMIT, (long)SLOWEST_BYTES_PER_SECOND);
    curl->easy_setopt(body->handle, CURLOPT_TIMEOUT, as_timeout(body->terms->max_seconds));
}

static void configure(transfer *body, char reason[CURL_ERROR_SIZE]) {
    const usp_libcurl *curl = body->curl;
    CURL *handle = body->handle;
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
    curl->easy_setopt(handle, CURLOPT_HTTPHEADER, body->headers);
    curl->easy_setopt(handle, CURLOPT_HEADERFUNCTION, receive_header);
    curl->easy_setopt(handle, CURLOPT_HEADERDATA, body);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl->easy_setopt(handle, CURLOPT_WRITEDATA, body);
    curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
    set_limits(body);
}

static usp_status fail_with_answer(const transfer *body, long code) {
    if (code == 406 && body->terms->max_bytes)
        return fail(body->error, USP_ERROR_LIMIT, "is larger than the limit, the server says");
    usp_status status = code == 404 || code == 410                  ? USP_ERROR_NOT_FOUND
                        : code == 401 || code == 403                ? USP_ERROR_PERMISSION
                        : code >= 500 || code == 408 || code == 429 ? USP_ERROR_IO
                                                                    : USP_ERROR_FORMAT;
    char message[64];
    (void)snprintf(message, sizeof message, "the server answered HTTP %ld", code);
    return fail(body->error, status, message);
}

static bool is_out_of_time(const transfer *body) {
    const double slack = 0.1; /* libcurl's deadline and its total are read from its clock apart. */
    double seconds = 0;
    body->curl->easy_getinfo(body->handle, CURLINFO_TOTAL_TIME, &seconds);
    return body->terms->max_seconds && seconds + slack >= body->terms->max_seconds;
}

static usp_status outcome(const transfer *body, CURLcode result, const char *reason) {
    long code = 0;
    body->curl->easy_getinfo(body->handle, CURLINFO_RESPONSE_CODE, &code);
    usp_download_note(body->download, (code ? USP_DOWNLOAD_ANSWERED : 0U) |
                                          (is_framed(body) ? 0U : USP_DOWNLOAD_UNFRAMED));
    if (result == CURLE_OK || body->status != USP_OK)
        return body->status;
    if (result == CURLE_HTTP_RETURNED_ERROR)
        return fail_with_answer(body, code);
    if (result == CURLE_OPERATION_TIMEDOUT && code && is_out_of_time(body))
        return fail(body->error, USP_ERROR_LIMIT, "takes longer than a download may");
    usp_status status = result == CURLE_OPERATION_TIMEDOUT       ? USP_ERROR_TIMEOUT
                        : result == CURLE_FILE_COULDNT_READ_FILE ? USP_ERROR_NOT_FOUND
                                                                 : USP_ERROR_IO;
    char message[CURL_ERROR_SIZE + 32];
    (void)snprintf(message, sizeof message, "%s%s", body->received ? "the download was cut: " : "",
                   reason[0] ? reason : body->curl->easy_strerror(result));
    return fail(body->error, status, message);
}

static usp_status perform(transfer *body) {
    char reason[CURL_ERROR_SIZE] = "";
    configure(body, reason);
    usp_status status = outcome(body, body->curl->easy_perform(body->handle), reason);
    body->curl->easy_setopt(body->handle, CURLOPT_ERRORBUFFER, NULL);
    report_progress(body, true);
    return status == USP_OK && body->terms->certificate_path ? check_signature(body) : status;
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
        .terms = usp_download_get_terms(download),
        .error = error,
    };
    usp_status status = body.handle && list_headers(&body)
                            ? perform(&body)
                            : fail(error, USP_ERROR_NO_MEMORY, "out of memory");
    curl->easy_cleanup(body.handle);
    curl->slist_free_all(body.headers);
    usp_ima_end(body.signature);
    return status;
}
