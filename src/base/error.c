#include "base/error.h"

#include "base/out_of_memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void usp_error_set(usp_error *error, usp_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

usp_status usp_blame(usp_error *error, usp_status status, const char *subject) {
    if (!error || status == USP_OK)
        return status;
    /* A long subject loses its start, so that it cannot push the cause out of the message. */
    enum { MAX_SUBJECT = 400 };
    size_t length = strlen(subject);
    size_t cut = length > MAX_SUBJECT ? length - MAX_SUBJECT : 0;
    usp_error cause = *error;
    return usp_fail(error, status, "%s%s: %s", cut ? "..." : "", subject + cut, cause.message);
}

usp_status usp_fail_errno(usp_error *error, int code, const char *subject) {
    usp_status status = USP_ERROR_IO;
    if (code == ENOENT || code == ENOTDIR || code == ESRCH)
        status = USP_ERROR_NOT_FOUND;
    else if (code == EACCES || code == EPERM)
        status = USP_ERROR_PERMISSION;
    else if (code == ENOMEM)
        status = USP_ERROR_NO_MEMORY;
    if (code == ENOMEM)
        usp_note_oom();
    return usp_blame(error, usp_fail(error, status, "%s", strerror(code)), subject);
}

const char *usp_status_name(usp_status status) {
    static const char *const names[] = {
        [USP_OK] = "ok",
        [USP_ERROR_ARGUMENT] = "argument",
        [USP_ERROR_NO_MEMORY] = "no-memory",
        [USP_ERROR_NOT_FOUND] = "not-found",
        [USP_ERROR_PERMISSION] = "permission",
        [USP_ERROR_IO] = "io",
        [USP_ERROR_FORMAT] = "format",
        [USP_ERROR_MISMATCH] = "mismatch",
        [USP_ERROR_UNSUPPORTED] = "unsupported",
        [USP_ERROR_LIMIT] = "limit",
        [USP_ERROR_TIMEOUT] = "timeout",
        [USP_ERROR_CHANGED] = "changed",
    };
    return (size_t)status < USP_COUNT(names) ? names[status] : "unknown";
}
