#include "base/folder.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/out_of_memory.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool usp_path_modified(const char *path, uint64_t *ns) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    *ns = (uint64_t)facts.st_mtim.tv_sec * 1000000000 + (uint64_t)facts.st_mtim.tv_nsec;
    return true;
}

usp_status usp_folder_check(const char *path, usp_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno == ENOENT ? usp_fail(error, USP_ERROR_NOT_FOUND, "%s: no such folder", path)
                               : usp_fail_errno(error, errno, path);
    if (!S_ISDIR(facts.st_mode))
        return usp_fail(error, USP_ERROR_ARGUMENT, "%s: is a file; give its folder", path);
    return access(path, X_OK) == 0 ? USP_OK : usp_fail_errno(error, errno, path);
}

bool usp_path_is_local(const char *path) {
    return path[0] == '/' && path[1] != '/';
}

char *usp_path_resolve(const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? usp_strdup(resolved) : NULL;
}

void usp_path_remove(const char *path) {
    unlink(path);
}

void usp_folder_remove_if_empty(const char *path) {
    rmdir(path);
}

usp_status usp_path_rename(const char *from, const char *to, usp_error *error) {
    return rename(from, to) == 0 ? USP_OK : usp_fail_errno(error, errno, to);
}

void usp_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                     void *context) {
    DIR *folder = opendir(path);
    if (!folder && errno == ENOMEM)
        usp_note_oom();
    if (!folder)
        return;
    const struct dirent *entry = readdir(folder);
    while (entry && visit(context, entry->d_name))
        entry = readdir(folder);
    closedir(folder);
}

usp_status usp_folder_create_for(const char *path, usp_error *error) {
    char *prefix = usp_strdup(path);
    if (!prefix)
        return usp_fail_no_memory(error);
    usp_status status = USP_OK;
    for (char *at = prefix; status == USP_OK && *at && (at = strchr(at + 1, '/'));) {
        *at = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            status = usp_fail_errno(error, errno, prefix);
        *at = '/';
    }
    usp_free(prefix);
    return status;
}

char *usp_folder_for_caches(void) {
    const char *chosen = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (chosen && chosen[0] == '/')
        return usp_strdup(chosen);
    return home && home[0] ? usp_format_string("%s/.cache", home) : NULL;
}

char *usp_environment(const char *name) {
    const char *value = secure_getenv(name);
    return value ? usp_strdup(value) : NULL;
}

usp_status usp_scratch_create(usp_scratch_file *file, const char *folder, usp_error *error) {
    static atomic_uint serial;
    file->path = usp_format_string("%s/" USP_SCRATCH_PREFIX "%d-%u-%" PRIx64, folder, (int)getpid(),
                                   atomic_fetch_add(&serial, 1), usp_now_ns());
    if (!file->path)
        return usp_fail_no_memory(error);
    usp_status status = usp_folder_create_for(file->path, error);
    if (status == USP_OK) {
        file->handle = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file->handle < 0)
            status = usp_fail_errno(error, errno, folder);
    }
    if (status != USP_OK)
        usp_free(file->path);
    return status;
}

usp_status usp_scratch_write(usp_scratch_file *file, const void *bytes, size_t size,
                             usp_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write((int)file->handle, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return usp_fail_errno(error, errno, file->path);
        done += written < 0 ? 0 : (size_t)written;
    }
    return USP_OK;
}

usp_status usp_scratch_close(usp_scratch_file *file, usp_error *error) {
    int descriptor = (int)file->handle;
    file->handle = -1;
    return descriptor < 0 || close(descriptor) == 0 ? USP_OK
                                                    : usp_fail_errno(error, errno, file->path);
}

void usp_scratch_discard(usp_scratch_file *file) {
    usp_scratch_close(file, NULL);
    unlink(file->path);
    usp_free(file->path);
}

intptr_t usp_folder_lock_for(const char *path) {
    enum { MOST_ATTEMPTS = 2000 };
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(usp_path_name(path) - path), path);
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (unsigned attempt = 0; lock >= 0 && attempt < MOST_ATTEMPTS; attempt++) {
        if (flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        usp_back_off(attempt);
    }
    return lock;
}

void usp_folder_unlock(intptr_t lock) {
    if (lock < 0)
        return;
    flock((int)lock, LOCK_UN); /* A child that was forked meanwhile would keep it. */
    close((int)lock);
}
