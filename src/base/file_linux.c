#include "base/file.h"

#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static usp_status identify(const struct stat *facts, const char *path, usp_file_identity *identity,
                           usp_error *error) {
    if (!S_ISREG(facts->st_mode))
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is %s, not a regular file", path,
                        S_ISDIR(facts->st_mode) ? "a folder" : "a pipe, socket or device");
    *identity = (usp_file_identity){
        .device = facts->st_dev,
        .inode = facts->st_ino,
        .size = (uint64_t)facts->st_size,
        .modified_ns =
            (uint64_t)facts->st_ctim.tv_sec * 1000000000 + (uint64_t)facts->st_ctim.tv_nsec,
    };
    return USP_OK;
}

usp_status usp_file_identify(const char *path, usp_file_identity *identity, usp_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return usp_fail_errno(error, errno, path);
    return identify(&facts, path, identity, error);
}

static usp_status copy(usp_file *file, int descriptor, size_t size, const char *path,
                       usp_error *error) {
    uint8_t *data = usp_pages_alloc(size);
    if (!data)
        return usp_blame(error, usp_fail_no_memory(error), path);
    file->bytes = (usp_span){data, size};
    file->is_copy = true;
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, data + done, size - done));
        if (got < 0)
            return usp_fail_errno(error, errno, path);
        if (!got)
            return usp_fail(error, USP_ERROR_IO, "%s: it shrank while it was being read", path);
        done += (size_t)got;
    }
    return USP_OK;
}

static usp_status load(usp_file *file, int descriptor, const char *path, usp_error *error) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return usp_fail_errno(error, errno, path);
    usp_status status = identify(&facts, path, &file->identity, error);
    if (status != USP_OK || file->identity.size == 0)
        return status;
    if (file->identity.size > PTRDIFF_MAX)
        return usp_fail(error, USP_ERROR_LIMIT, "%s: too large for a 32-bit process", path);
    size_t size = (size_t)file->identity.size;
    if (usp_file_is_to_be_copied(&file->identity))
        return copy(file, descriptor, size, path, error);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return usp_fail_errno(error, errno, path);
    file->bytes = (usp_span){data, size};
    return USP_OK;
}

usp_status usp_file_open(usp_file *file, const char *path, usp_error *error) {
    *file = (usp_file){0};
    /* Look first: paths come from dumps, and merely opening a device can have effects. */
    usp_status status = usp_file_identify(path, &file->identity, error);
    if (status != USP_OK)
        return status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return usp_fail_errno(error, errno, path);
    status = load(file, descriptor, path, error);
    close(descriptor);
    if (status != USP_OK)
        usp_file_close(file);
    return status;
}

void usp_file_close(usp_file *file) {
    if (file->is_copy)
        usp_pages_free((void *)file->bytes.data, file->bytes.size);
    else if (file->bytes.size)
        munmap((void *)file->bytes.data, file->bytes.size);
    *file = (usp_file){0};
}
