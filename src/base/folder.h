/* Folders, and files that appear in them whole or not at all. */
#ifndef USP_BASE_FOLDER_H
#define USP_BASE_FOLDER_H

#include "base/error.h"

/* When a file or folder last changed, in nanoseconds since 1970. False if there is none. */
bool usp_path_modified(const char *path, uint64_t *ns);

/* Fails, with a message that names it, unless `path` is a folder. */
usp_status usp_folder_check(const char *path, usp_error *error);

/* Whether `path` is absolute on this host and names no other machine or device. */
bool usp_path_is_local(const char *path);

/* An allocated absolute path to the same file, without symbolic links; or NULL. */
char *usp_path_resolve(const char *path);

void usp_path_remove(const char *path);
void usp_folder_remove_if_empty(const char *path);

/* Atomic; replaces `to`, unless on Windows that is in use. */
usp_status usp_path_rename(const char *from, const char *to, usp_error *error);

/* Visits the name of each entry until `visit` returns false. */
void usp_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                     void *context);

/* Creates the folders that lead to the file at `path`. */
usp_status usp_folder_create_for(const char *path, usp_error *error);

/* Takes turns with other threads and processes over the names in the folder that holds `path`. It
 * goes on without its turn if the system has no such lock, or after a few seconds. */
intptr_t usp_folder_lock_for(const char *path);
void usp_folder_unlock(intptr_t lock);

/* The user's cache folder, allocated; or NULL. */
char *usp_folder_for_caches(void);

/* An allocated copy of an environment variable, or NULL. */
char *usp_environment(const char *name);

#define USP_SCRATCH_PREFIX ".partial-"

/* A new file under a name that no other thread or process has. */
typedef struct usp_scratch_file {
    char *path;
    intptr_t handle; /* -1 once closed. */
} usp_scratch_file;

/* Creates the folder too. On success the caller ends with usp_scratch_discard. */
usp_status usp_scratch_create(usp_scratch_file *file, const char *folder, usp_error *error);
usp_status usp_scratch_write(usp_scratch_file *file, const void *bytes, size_t size,
                             usp_error *error);
usp_status usp_scratch_close(usp_scratch_file *file, usp_error *error);

/* Removes the file, unless it has been renamed. */
void usp_scratch_discard(usp_scratch_file *file);

#endif
