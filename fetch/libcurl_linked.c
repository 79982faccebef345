#include "libcurl.h"

usp_status usp_libcurl_find(usp_libcurl *functions, usp_error *error) {
    (void)error;
    *functions = (usp_libcurl){
        .global_init = curl_global_init,
        .global_cleanup = curl_global_cleanup,
        .easy_init = curl_easy_init,
        .easy_setopt = curl_easy_setopt,
        .easy_perform = curl_easy_perform,
        .easy_getinfo = curl_easy_getinfo,
        .easy_strerror = curl_easy_strerror,
        .easy_cleanup = curl_easy_cleanup,
        .slist_append = curl_slist_append,
        .slist_free_all = curl_slist_free_all,
    };
    return USP_OK;
}
