/* How calls fail. */
#ifndef UNSPOOL_STATUS_H
#define UNSPOOL_STATUS_H

#include <unspool/export.h>

typedef int32_t usp_status;
enum {
    USP_OK = 0,
    USP_ERROR_ARGUMENT = 1,    /* The caller broke a documented rule. */
    USP_ERROR_NO_MEMORY = 2,   /* An allocation failed. */
    USP_ERROR_NOT_FOUND = 3,   /* No such file, process, module or address. */
    USP_ERROR_PERMISSION = 4,  /* The system refused. */
    USP_ERROR_IO = 5,          /* Reading or writing failed. */
    USP_ERROR_FORMAT = 6,      /* The input is of another kind, cut or damaged. */
    USP_ERROR_MISMATCH = 7,    /* The file belongs to another build. */
    USP_ERROR_UNSUPPORTED = 8, /* Valid, but not for this library, build or host. */
    USP_ERROR_LIMIT = 9,       /* Past a documented limit. */
    USP_ERROR_TIMEOUT = 10,    /* A deadline passed. */
    USP_ERROR_CHANGED = 11     /* A file was cut or overwritten while it was in use. */
};

/* Filled by a call that fails, and left alone by one that succeeds. It belongs to the caller, so
 * errors need no thread-local state. The message names what failed, why, and what would help; it
 * can quote names from the target, which must be escaped like any other untrusted text. */
typedef struct usp_error {
    usp_status status;
    char message[1020];
} usp_error;

/* "ok", "not-found" and so on. Static; async-signal-safe. */
USP_API const char *usp_status_name(usp_status status);

#endif
