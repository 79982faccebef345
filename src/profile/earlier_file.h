/* Keeping what a new recording would overwrite. */
#ifndef USP_PROFILE_EARLIER_FILE_H
#define USP_PROFILE_EARLIER_FILE_H

#include "base/error.h"

/* Renames the file at `path`, as usp_recorder_create describes, and gives its new name for
 * usp_free. That is NULL if nothing is there that is worth keeping. */
usp_status usp_set_aside(const char *path, char **new_path, usp_error *error);

#endif
