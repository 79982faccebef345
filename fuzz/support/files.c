/* The files and memory that the library sees. The linker sends its ways to a file through here. */
#include "base/file.h"
#include "harness.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *suffix;
    int descriptor;
    char path[32];
} served_file;

static served_file files[8];

const char *serve_file(const char *suffix, usp_span content) {
    served_file *file = files;
    while (file->suffix && strcmp(file->suffix, suffix) != 0)
        REQUIRE(++file < files + USP_COUNT(files) - 1);
    if (!file->suffix) {
        *file = (served_file){suffix, memfd_create("fuzz", 0), ""};
        (void)snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
    }
    REQUIRE(ftruncate(file->descriptor, (off_t)content.size) == 0);
    REQUIRE(!content.size ||
            pwrite(file->descriptor, content.data, content.size, 0) == (ssize_t)content.size);
    return file->path;
}

/* The empty path leads nowhere. */
static const char *real_path(const char *path) {
    size_t length = strlen(path);
    for (const served_file *file = files; file->suffix; file++) {
        size_t tail = usp_clamp(strlen(file->suffix), length);
        if (strcmp(path + length - tail, file->suffix) == 0 || strcmp(path, file->path) == 0)
            return file->path;
    }
    return "";
}

FILE *__real_fopen64(const char *path, const char *mode);
FILE *__wrap_fopen64(const char *path, const char *mode) {
    return __real_fopen64(real_path(path), mode);
}

usp_status __real_usp_file_identify(const char *path, usp_file_identity *found, usp_error *error);
usp_status __wrap_usp_file_identify(const char *path, usp_file_identity *found, usp_error *error) {
    return *real_path(path) ? __real_usp_file_identify(real_path(path), found, error)
                            : usp_fail_errno(error, ENOENT, path);
}

void provide_nothing(void *context, const usp_module_info *module, usp_file_kind kind,
                     usp_request *request) {
    (void)context, (void)module, (void)kind, (void)request;
}

void provide_span(void *context, const usp_module_info *module, usp_file_kind kind,
                  usp_request *request) {
    (void)module, (void)kind;
    const usp_span *file = context;
    usp_error error;
    usp_request_allow_mismatch(request);
    succeeded(usp_request_offer_bytes(request, "input", file->data, file->size, &error), &error);
}

size_t read_span(void *context, uint64_t address, void *buffer, size_t size) {
    usp_span bytes = usp_span_clip(*(const usp_span *)context, address - MEMORY, size);
    if (bytes.size)
        memcpy(buffer, bytes.data, bytes.size);
    return bytes.size;
}
