/* glibc's TEMP_FAILURE_RETRY, for C libraries that lack it. */
#ifndef USP_BASE_RETRY_H
#define USP_BASE_RETRY_H

#include <errno.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call) \
    __extension__({ \
        long retried; \
        do \
            retried = (call); \
        while (retried == -1 && errno == EINTR); \
        retried; \
    })
#endif

#endif
