/* The functions of libcurl that are used, whether it is linked or opened on first use. */
#ifndef USP_FETCH_LIBCURL_H
#define USP_FETCH_LIBCURL_H

#include <curl/curl.h>
#include <unspool/status.h>

typedef struct usp_libcurl {
    CURLcode (*global_init)(long flags);
    void (*global_cleanup)(void);
    CURL *(*easy_init)(void);
    CURLcode (*easy_setopt)(CURL *handle, CURLoption option, ...);
    CURLcode (*easy_perform)(CURL *handle);
    CURLcode (*easy_getinfo)(CURL *handle, CURLINFO info, ...);
    const char *(*easy_strerror)(CURLcode code);
    void (*easy_cleanup)(CURL *handle);
    struct curl_slist *(*slist_append)(struct curl_slist *list, const char *text);
    void (*slist_free_all)(struct curl_slist *list);
} usp_libcurl;

/* The functions stay valid for as long as the process runs. `error` may be NULL. */
usp_status usp_libcurl_find(usp_libcurl *functions, usp_error *error);

#endif
