/* A large file is read through a descriptor while it has one. But descriptors are the host's, which
 * may need them or close them all. So it has a mapping too, from which the kernel can copy. */
#include "base/file_source.h"
#include "base/out_of_memory.h"
#include "base/retry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static usp_file_stamp stamp_of(const struct stat *facts) {
    return (usp_file_stamp){(uint64_t)facts->st_size, nanoseconds(facts->st_mtim),
                            nanoseconds(facts->st_ctim)};
}

static usp_status identify(const struct stat *facts, const char *path, usp_file_identity *identity,
                           usp_error *error) {
    if (!S_ISREG(facts->st_mode))
        return usp_fail(error, USP_ERROR_FORMAT, "%s: is %s, not a regular file", path,
                        S_ISDIR(facts->st_mode) ? "a folder" : "a pipe, socket or device");
    *identity = (usp_file_identity){
        .device = facts->st_dev,
        .inode = facts->st_ino,
        .size = (uint64_t)facts->st_size,
        .modified_ns = nanoseconds(facts->st_ctim),
    };
    return USP_OK;
}

usp_status usp_file_identify(const char *path, usp_file_identity *identity, usp_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return usp_fail_errno(error, errno, path);
    return identify(&facts, path, identity, error);
}

usp_status usp_source_open(usp_file_source *source, const char *path, usp_error *error) {
    *source = (usp_file_source){.path = path, .handle = -1};
    /* Look first: paths come from dumps, and merely opening a device can have effects. */
    usp_status status = usp_file_identify(path, &source->identity, error);
    if (status != USP_OK)
        return status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return usp_fail_errno(error, errno, path);
    source->handle = descriptor;
    struct stat facts = {0};
    status = fstat(descriptor, &facts) == 0 ? identify(&facts, path, &source->identity, error)
                                            : usp_fail_errno(error, errno, path);
    source->stamp = stamp_of(&facts);
    if (status != USP_OK)
        usp_source_close(source);
    return status;
}

static atomic_uint kept_descriptors;

static bool claim_descriptor(void) {
    enum { MOST = 128, SHARE = 16 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (atomic_fetch_add(&kept_descriptors, 1) < usp_min(limit.rlim_cur / SHARE, MOST))
        return true;
    atomic_fetch_sub(&kept_descriptors, 1);
    return false;
}

/* pread has no use for the position, so it can hold a number that no other descriptor has. */
static int64_t mark_descriptor(int descriptor) {
    enum { FIRST_MARK = 0x75000001, MARKS = 1 << 24 };
    static atomic_uint count;
    return lseek(descriptor, FIRST_MARK + atomic_fetch_add(&count, 2) % MARKS, SEEK_SET);
}

usp_status usp_source_keep(usp_file_source *source, usp_error *error) {
    if (source->mapping.size)
        return USP_OK;
    int descriptor = (int)source->handle;
    size_t size = (size_t)source->identity.size;
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping == MAP_FAILED)
        return usp_fail_errno(error, errno, source->path);
    source->mapping = (usp_span){mapping, size};
    /* A host that has closed its standard streams expects their numbers to be free. */
    int64_t position = descriptor > STDERR_FILENO ? mark_descriptor(descriptor) : -1;
    if (position > 0 && claim_descriptor()) {
        source->position = position;
    } else {
        close(descriptor);
        source->handle = -1;
    }
    return USP_OK;
}

static bool is_of_source(const struct stat *facts, const usp_file_source *source) {
    return facts->st_dev == source->identity.device && facts->st_ino == source->identity.inode;
}

static bool has_descriptor(const usp_file_source *source, struct stat *facts) {
    int descriptor = (int)source->handle;
    return descriptor >= 0 && fstat(descriptor, facts) == 0 && is_of_source(facts, source) &&
           (!source->position || lseek(descriptor, 0, SEEK_CUR) == source->position);
}

void usp_source_close(usp_file_source *source) {
    struct stat facts;
    if (source->position ? has_descriptor(source, &facts) : source->handle >= 0)
        close((int)source->handle);
    if (source->position)
        atomic_fetch_sub(&kept_descriptors, 1);
    if (source->mapping.size)
        munmap((void *)source->mapping.data, source->mapping.size);
    *source = (usp_file_source){.handle = -1};
}

static bool read_at(int descriptor, uint64_t offset, uint8_t *buffer, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(descriptor, buffer + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

/* Where a load would raise SIGBUS, a write to a pipe fails. */
static bool copy_through_pipe(const uint8_t *mapped, uint8_t *buffer, size_t size) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    size_t done = 0;
    while (done < size) {
        ssize_t sent = write(ends[1], mapped + done, size - done);
        if (sent <= 0 || read(ends[0], buffer + done, (size_t)sent) != sent)
            break;
        done += (size_t)sent;
    }
    close(ends[0]);
    close(ends[1]);
    return done == size;
}

bool usp_source_read(const usp_file_source *source, uint64_t offset, void *buffer, size_t size) {
    int kept = errno;
    struct stat facts;
    bool was_read = has_descriptor(source, &facts)
                        ? read_at((int)source->handle, offset, buffer, size)
                        : usp_span_holds(source->mapping, offset, size) &&
                              copy_through_pipe(source->mapping.data + offset, buffer, size);
    errno = kept;
    return was_read;
}

bool usp_source_stamp(const usp_file_source *source, usp_file_stamp *stamp) {
    int kept = errno;
    struct stat facts;
    bool is_known =
        has_descriptor(source, &facts) ||
        (source->path && stat(source->path, &facts) == 0 && is_of_source(&facts, source));
    if (is_known)
        *stamp = stamp_of(&facts);
    errno = kept;
    return is_known;
}

/* A mapping may be longer than its file, whose pages are then the first ones. */
static size_t readable_size(usp_span mapping) {
    size_t low = 0, high = (mapping.size + USP_FILE_CHUNK - 1) / USP_FILE_CHUNK;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint8_t byte;
        if (copy_through_pipe(mapping.data + middle * USP_FILE_CHUNK, &byte, 1))
            low = middle + 1;
        else
            high = middle;
    }
    return usp_clamp(low * USP_FILE_CHUNK, mapping.size);
}

usp_status usp_file_adopt_mapping(usp_file *file, const void *address, size_t size,
                                  const char *name, usp_error *error) {
    usp_file_source source = {.handle = -1, .mapping = {address, size}};
    source.identity.size = readable_size(source.mapping);
    return usp_file_from_source(file, &source, name, error);
}

bool usp_stream_stamp(FILE *stream, usp_file_stamp *stamp) {
    struct stat facts;
    if (fstat(fileno(stream), &facts) != 0 || !S_ISREG(facts.st_mode))
        return false;
    *stamp = stamp_of(&facts);
    return true;
}

bool usp_stream_read_at(FILE *stream, uint64_t offset, void *buffer, size_t size) {
    return read_at(fileno(stream), offset, buffer, size);
}

void *usp_pages_reserve(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return usp_note_allocation(NULL);
    madvise(pages, size, MADV_NOHUGEPAGE); /* Or else each chunk could cost 2 MiB. */
    return pages;
}

bool usp_pages_commit(usp_span reserved, size_t offset, size_t size) {
    enum {
        SMALLEST_STEP = 1 << 20,
        MOST_STEPS = 4096
    }; /* A process may have only so many areas. */
    enum { POPULATE_WRITE = 23, MANY_PAGES = 8 * USP_FILE_CHUNK };
    uint64_t step = usp_align_up(reserved.size / MOST_STEPS + 1, SMALLEST_STEP);
    uint64_t start = offset / step * step, end = (offset + size + step - 1) / step * step;
    usp_span area = usp_span_clip(reserved, start, end - start);
    int kept = errno;
    bool is_committed = mprotect((void *)area.data, area.size, PROT_READ | PROT_WRITE) == 0;
    if (size >= MANY_PAGES) /* Quicker than a fault for each, where the kernel can do it. */
        madvise((void *)(reserved.data + offset), size, POPULATE_WRITE);
    errno = kept;
    return is_committed;
}
