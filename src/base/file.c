#include "base/file.h"

#include "base/file_source.h"
#include "base/hash.h"
#include "base/os.h"

#include <stdatomic.h>
#include <unspool/module.h>

enum {
    CHUNK = USP_FILE_CHUNK,
    SMALL_FILE = 128 << 10, /* Reading one whole costs no more than keeping it open. */
    SMALL_BUFFER = 256,     /* Fits a signal stack. */
    LARGE_BUFFER = 16 * CHUNK
};

/* Fills the pages of a large file. */
typedef struct usp_pager {
    usp_span bytes;
    usp_file_source source;
    size_t own_size;
    usp_span sums;               /* Of the first chunks, if they are to be checked. */
    _Atomic uint64_t touched_ns; /* The latest at which the content was found to be the same. */
    const usp_error *_Atomic problem;
    usp_error changed, unreadable; /* Worded beforehand, since a signal handler may need them. */
    _Atomic uint32_t loaded[];     /* A bit for each chunk. The source's path follows. */
} usp_pager;

static atomic_size_t copy_limit;

void usp_set_file_copy_limit(uint64_t bytes) {
    atomic_store(&copy_limit, usp_clamp(bytes, SIZE_MAX));
}

bool usp_file_is_to_be_copied(const usp_file_identity *identity) {
    return identity->size <= usp_max(atomic_load(&copy_limit), SMALL_FILE);
}

static bool is_loaded(const usp_pager *pager, size_t offset) {
    size_t chunk = offset / CHUNK;
    return atomic_load_explicit(&pager->loaded[chunk / 32], memory_order_acquire) >> chunk % 32 & 1;
}

static void mark_loaded(usp_pager *pager, size_t offset) {
    size_t chunk = offset / CHUNK;
    atomic_fetch_or_explicit(&pager->loaded[chunk / 32], 1U << chunk % 32, memory_order_release);
}

static bool fail(usp_pager *pager, const usp_error *problem) {
    const usp_error *none = NULL;
    atomic_compare_exchange_strong(&pager->problem, &none, problem);
    return false;
}

/* Whether the chunk at `offset` is still in the file as it was loaded, if it was. */
static USP_NOINLINE bool is_chunk_same(const usp_pager *pager, size_t offset) {
    usp_span chunk = usp_span_clip(pager->bytes, offset, is_loaded(pager, offset) ? CHUNK : 0);
    for (size_t at = 0; at < chunk.size; at += SMALL_BUFFER) {
        uint8_t now[SMALL_BUFFER];
        usp_span before = usp_span_clip(chunk, at, sizeof now);
        if (!usp_source_read(&pager->source, offset + at, now, before.size) ||
            memcmp(now, before.data, before.size) != 0)
            return false;
    }
    return true;
}

static bool are_loaded_chunks_same(const usp_pager *pager) {
    for (size_t offset = 0; offset < pager->bytes.size; offset += CHUNK)
        if (!is_chunk_same(pager, offset))
            return false;
    return true;
}

static size_t last_chunk(const usp_pager *pager) {
    return (pager->bytes.size - 1) / CHUNK * CHUNK;
}

static bool was_written(const usp_file_stamp *before, const usp_file_stamp *now) {
    return now->size != before->size || now->written_ns != before->written_ns;
}

/* A writer moves the stamp before it changes a byte, so bytes are the old ones if the stamp is
 * unchanged after they were read. */
static bool read_unchanged(usp_pager *pager, size_t offset, void *buffer, size_t size) {
    enum { MOST_ATTEMPTS = 8 };
    for (int attempt = 0; attempt < MOST_ATTEMPTS && !atomic_load(&pager->problem); attempt++) {
        uint64_t touched_ns = atomic_load(&pager->touched_ns);
        bool was_read = usp_source_read(&pager->source, offset, buffer, size);
        usp_file_stamp now;
        if (!usp_source_stamp(&pager->source, &now)) {
            /* The ends of a file hold its id and its directory, and a cut takes the last one. */
            bool is_same = is_chunk_same(pager, 0) && is_chunk_same(pager, last_chunk(pager));
            return (was_read && is_same) || fail(pager, &pager->changed);
        }
        if (was_written(&pager->source.stamp, &now))
            break;
        if (now.touched_ns == touched_ns)
            return was_read || fail(pager, &pager->unreadable);
        /* Only the content tells a rename from a write whose time was set back. */
        if (!are_loaded_chunks_same(pager))
            break;
        atomic_store(&pager->touched_ns, now.touched_ns);
    }
    return fail(pager, &pager->changed);
}

uint64_t usp_file_chunk_sum(const uint8_t *chunk) {
    uint64_t sum = CHUNK; /* Not 0, or a file of zeros would match. */
    for (size_t at = 0; at < CHUNK; at += sizeof sum)
        sum = usp_hash_step(sum, usp_load64(chunk + at));
    return sum;
}

static bool matches_sum(usp_span bytes, usp_span sums, size_t offset) {
    uint64_t sum;
    size_t place = offset / CHUNK * sizeof sum;
    if (place >= sums.size)
        return true;
    memcpy(&sum, sums.data + place, sizeof sum);
    return sum == usp_file_chunk_sum(bytes.data + offset);
}

/* Bytes reach the file's pages only after they are known to be the old ones. Any number of threads
 * and signal handlers can therefore fill the same chunk at once, and none waits for another. */
static bool fill_through(usp_pager *pager, size_t start, size_t end, uint8_t *buffer,
                         size_t capacity) {
    for (size_t at = start, size; at < end; at += size) {
        size = usp_clamp(end - at, capacity);
        if (!read_unchanged(pager, at, buffer, size))
            return false;
        if (!usp_pages_commit(pager->bytes, at, size))
            return fail(pager, &pager->unreadable);
        usp_copy_unchecked((uint8_t *)pager->bytes.data + at, buffer, size);
    }
    for (size_t at = start; at < end; at += CHUNK) {
        if (!matches_sum(pager->bytes, pager->sums, at))
            return fail(pager, &pager->unreadable);
        mark_loaded(pager, at);
    }
    return true;
}

static USP_NOINLINE bool fill(usp_pager *pager, size_t start, size_t end) {
    static uint8_t buffers[16][LARGE_BUFFER];
    static atomic_int is_taken[USP_COUNT(buffers)]; /* RISC-V swaps no single byte. */
    for (size_t i = 0; i < USP_COUNT(buffers); i++) {
        if (atomic_exchange(&is_taken[i], true))
            continue;
        bool is_filled = fill_through(pager, start, end, buffers[i], LARGE_BUFFER);
        atomic_store(&is_taken[i], false);
        return is_filled;
    }
    uint8_t buffer[SMALL_BUFFER];
    return fill_through(pager, start, end, buffer, sizeof buffer);
}

/* Past the end if the span lies elsewhere. */
static size_t offset_of(const usp_pager *pager, usp_span stored) {
    return stored.size ? (uintptr_t)stored.data - (uintptr_t)pager->bytes.data : SIZE_MAX;
}

bool usp_pager_load(usp_pager *pager, usp_span stored) {
    size_t offset = offset_of(pager, stored);
    if (offset >= pager->bytes.size)
        return true;
    for (size_t at = offset / CHUNK * CHUNK, end = offset + stored.size; at < end; at += CHUNK) {
        size_t start = at;
        while (at < end && !is_loaded(pager, at))
            at += CHUNK;
        if (at > start && !fill(pager, start, usp_clamp(at, pager->bytes.size)))
            return false;
    }
    return true;
}

/* Loads the start of `stored` as far as its first zero, and returns what it loaded. */
static usp_span load_text(const usp_file *file, usp_span stored) {
    enum { STEP = 256 };
    if (!file || !file->pager)
        return stored;
    for (size_t at = 0; at < stored.size; at += STEP) {
        usp_span piece = usp_file_load_part(file, stored, at, STEP);
        if (!piece.size || memchr(piece.data, 0, piece.size))
            return usp_span_clip(stored, 0, piece.size ? at + piece.size : 0);
    }
    return stored;
}

const char *usp_file_string(const usp_file *file, usp_span stored, uint64_t offset) {
    usp_span rest = usp_span_clip(stored, offset, USP_LONGEST_STRING + 1);
    return usp_span_string(load_text(file, rest), 0);
}

bool usp_file_read(const usp_file *file, usp_span stored, void *buffer) {
    usp_pager *pager = file ? file->pager : NULL;
    if (pager && offset_of(pager, stored) < pager->bytes.size)
        return read_unchanged(pager, offset_of(pager, stored), buffer, stored.size);
    if (stored.size)
        memcpy(buffer, stored.data, stored.size);
    return true;
}

const usp_error *usp_file_problem(const usp_file *file) {
    return file && file->pager ? atomic_load(&file->pager->problem) : NULL;
}

bool usp_file_is_intact(const usp_file *file, const char *path) {
    usp_file_identity now;
    return !file->pager ||
           (!usp_file_problem(file) && usp_file_identify(path, &now, NULL) == USP_OK &&
            memcmp(&now, &file->identity, sizeof now) == 0);
}

bool usp_file_check_sums(usp_file *file, const char *name) {
    size_t count = file->bytes.size / (CHUNK + sizeof(uint64_t));
    usp_span sums = usp_file_load(file, usp_span_from(file->bytes, (uint64_t)count * CHUNK));
    if (!count || sums.size != count * sizeof(uint64_t))
        return false;
    usp_pager *pager = file->pager;
    for (size_t at = 0; at < count * CHUNK; at += CHUNK)
        if ((!pager || is_loaded(pager, at)) && !matches_sum(file->bytes, sums, at))
            return false;
    if (pager) {
        pager->sums = sums;
        usp_error_set(&pager->unreadable, USP_ERROR_IO, "%s: it is damaged or unreadable", name);
    }
    return true;
}

usp_status usp_fail_changed(usp_error *error, const char *name) {
    return usp_fail(error, USP_ERROR_CHANGED, "%s: it was cut or overwritten while it was in use",
                    name);
}

static usp_status fail_unreadable(usp_error *error, const char *name) {
    return usp_fail(error, USP_ERROR_IO, "%s: part of it could not be read into memory", name);
}

static usp_status read_whole(usp_file *file, const usp_file_source *source, const char *name,
                             usp_error *error) {
    size_t size = (size_t)source->identity.size;
    uint8_t *data = usp_pages_alloc(size);
    if (!data)
        return usp_blame(error, usp_fail_no_memory(error), name);
    file->bytes = (usp_span){data, size};
    bool was_read = usp_source_read(source, 0, data, size);
    usp_file_stamp now;
    if (usp_source_stamp(source, &now) && was_written(&source->stamp, &now))
        return usp_fail_changed(error, name);
    return was_read ? USP_OK : fail_unreadable(error, name);
}

/* Moves the source into the pager, once there is one. */
static usp_status start_paging(usp_file *file, usp_file_source *source, const char *name,
                               usp_error *error) {
    usp_status status = usp_source_keep(source, error);
    if (status != USP_OK)
        return status;
    size_t size = (size_t)source->identity.size, words = size / CHUNK / 32 + 1;
    size_t path_size = source->path ? strlen(source->path) + 1 : 0;
    size_t own_size = sizeof(usp_pager) + words * sizeof(uint32_t) + path_size;
    uint8_t *data = usp_pages_reserve(size);
    file->bytes = (usp_span){data, data ? size : 0};
    usp_pager *pager = file->pager = data ? usp_pages_alloc(own_size) : NULL;
    if (!pager)
        return usp_blame(error, usp_fail_no_memory(error), name);
    pager->bytes = file->bytes;
    pager->own_size = own_size;
    pager->source = *source;
    if (path_size)
        pager->source.path = memcpy((char *)pager + own_size - path_size, source->path, path_size);
    atomic_init(&pager->touched_ns, source->stamp.touched_ns);
    usp_fail_changed(&pager->changed, name);
    fail_unreadable(&pager->unreadable, name);
    if (fill(pager, 0, CHUNK) && fill(pager, last_chunk(pager), size))
        return USP_OK;
    return usp_fail_as(error, atomic_load(&pager->problem));
}

usp_status usp_file_from_source(usp_file *file, usp_file_source *source, const char *name,
                                usp_error *error) {
    *file = (usp_file){.identity = source->identity};
    usp_status status = USP_OK;
    if (file->identity.size > PTRDIFF_MAX)
        status = usp_fail(error, USP_ERROR_LIMIT, "%s: too large for a 32-bit process", name);
    else if (!usp_file_is_to_be_copied(&file->identity))
        status = start_paging(file, source, name, error);
    else if (file->identity.size)
        status = read_whole(file, source, name, error);
    if (!file->pager)
        usp_source_close(source);
    if (status != USP_OK)
        usp_file_close(file);
    return status;
}

usp_status usp_file_open(usp_file *file, const char *path, usp_error *error) {
    *file = (usp_file){0};
    usp_file_source source;
    usp_status status = usp_source_open(&source, path, error);
    return status == USP_OK ? usp_file_from_source(file, &source, path, error) : status;
}

void usp_file_close(usp_file *file) {
    if (file->pager) {
        usp_source_close(&file->pager->source);
        usp_pages_free(file->pager, file->pager->own_size);
    }
    usp_pages_free((void *)file->bytes.data, file->bytes.size);
    *file = (usp_file){0};
}
