/* A file's content as it was when it was opened.
 *
 * A mapping would show later writes, and fault once the file is cut. So a file has private pages
 * of its own size instead. A small one is read into them at once. Those of a large one cost nothing
 * until usp_file_load fills them, which it does only while the file is unchanged. Bytes that have
 * been loaded never change.
 *
 * Code may take any part of `bytes` apart and measure it, but must load what it is about to read.
 * Spans that still need this are called `stored`, and the file that they lie in their `storage`. */
#ifndef USP_BASE_FILE_H
#define USP_BASE_FILE_H

#include "base/bytes.h"
#include "base/error.h"

/* Tells whether a path still leads to the same content. */
typedef struct usp_file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
} usp_file_identity;

/* Zero is a closed file. */
typedef struct usp_file {
    usp_span bytes; /* The first USP_FILE_CHUNK of them are loaded. */
    usp_file_identity identity;
    struct usp_pager *pager; /* NULL if it was read whole. */
} usp_file;

enum { USP_FILE_CHUNK = 4096 };

/* Opens a regular file. Anything else, such as a pipe that would block, is refused. Never calls
 * malloc on Linux. */
usp_status usp_file_open(usp_file *file, const char *path, usp_error *error);

/* Windows only, where usp_file_open keeps writers out. This does not, so it suits a DLL: the system
 * guards that while it is loaded, and the host may want to replace it afterwards. */
usp_status usp_file_open_unguarded(usp_file *file, const char *path, usp_error *error);

/* Linux only. Opens a file that can be reached only through a read-only mapping of it, which is
 * taken over even on failure. Pages of it that lie past the file's end are left out. `name` is for
 * messages, and the identity has only a size. Never calls malloc. */
usp_status usp_file_adopt_mapping(usp_file *file, const void *address, size_t size,
                                  const char *name, usp_error *error);

void usp_file_close(usp_file *file);

usp_status usp_file_identify(const char *path, usp_file_identity *identity, usp_error *error);

/* Whether usp_file_open would now read such a file whole. */
bool usp_file_is_to_be_copied(const usp_file_identity *identity);

/* Whether all that was opened at `path` can still be loaded. */
bool usp_file_is_intact(const usp_file *file, const char *path);

/* The sum of the USP_FILE_CHUNK bytes at `chunk`. */
uint64_t usp_file_chunk_sum(const uint8_t *chunk);

/* For a file of whole chunks that are followed by their sums, and that no other thread has yet.
 * From now on a chunk that does not match fails to load; usp_file_read does not check. False if the
 * file has another shape, or what is already loaded does not match. `name` is for messages. */
bool usp_file_check_sums(usp_file *file, const char *name);

/* The rest is thread-safe, lock-free and async-signal-safe. `file` may be NULL, and a span may lie
 * outside it: such bytes are simply there. */

bool usp_pager_load(struct usp_pager *pager, usp_span stored);

/* Returns `stored`, ready to be read; or an empty span, after which the file has a problem. */
static inline usp_span usp_file_load(const usp_file *file, usp_span stored) {
    return !file || !file->pager || usp_pager_load(file->pager, stored) ? stored : (usp_span){0};
}

static inline usp_span usp_file_load_part(const usp_file *file, usp_span stored, uint64_t offset,
                                          uint64_t size) {
    return usp_file_load(file, usp_span_clip(stored, offset, size));
}

/* As usp_span_string. */
const char *usp_file_string(const usp_file *file, usp_span stored, uint64_t offset);

/* Copies bytes that are needed only once, without keeping them. */
bool usp_file_read(const usp_file *file, usp_span stored, void *buffer);

/* Why a load has failed, which then never changes; or NULL. It names the file. What was loaded
 * before is still served, but nothing else is. */
const usp_error *usp_file_problem(const usp_file *file);

#endif
