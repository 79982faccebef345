/* Filling in a usp_error. */
#ifndef USP_BASE_ERROR_H
#define USP_BASE_ERROR_H

#include "base/compiler.h"

#include <unspool/status.h>

/* `error` may be NULL throughout. */
void usp_error_set(usp_error *error, usp_status status, const char *format, ...) USP_PRINTF(3, 4);

/* Sets the error and yields `status`, which is evaluated twice. A macro, so that static analysis
 * sees that `return usp_fail(...)` is a failure. */
#define usp_fail(error, status, ...) (usp_error_set(error, status, __VA_ARGS__), (status))

static inline usp_status usp_fail_no_memory(usp_error *error) {
    return usp_fail(error, USP_ERROR_NO_MEMORY, "out of memory");
}

/* Passes on an error that was kept. */
static inline usp_status usp_fail_as(usp_error *error, const usp_error *kept) {
    return usp_fail(error, kept->status, "%s", kept->message);
}

/* Puts "subject: " before the message of an error that a callee set, and returns `status`.
 * Does nothing for USP_OK. */
usp_status usp_blame(usp_error *error, usp_status status, const char *subject);

/* Fails with "subject: " and the C library's words for `code`, an errno value. */
usp_status usp_fail_errno(usp_error *error, int code, const char *subject);

#endif
