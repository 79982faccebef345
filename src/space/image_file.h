/* Images that own their storage. */
#ifndef USP_SPACE_IMAGE_FILE_H
#define USP_SPACE_IMAGE_FILE_H

#include "analysis/analysis.h"

#include <stdatomic.h>
#include <unspool/memory.h>

typedef struct usp_image_file {
    usp_image image;
    const char *path; /* Empty unless it came from a file. */
    usp_file file;
    uint64_t file_offset;
    usp_arena arena; /* Holds this struct too. */
    atomic_uint references;
    usp_analysis analysis;
} usp_image_file;

/* Target memory, as a space sees it. */
typedef struct usp_memory {
    usp_read_fn read;
    usp_view_fn view;
    usp_protection_fn protection;
    void *context;
    /* Optional. The bytes that images may still take: each module of a dump can claim all of it. */
    _Atomic int64_t *image_allowance;
    const usp_file *storage; /* Optional. What `view` gives is still to be loaded from it. */
} usp_memory;

/* A stack that seems larger lies in a heap, and is read word by word rather than loaded whole. */
enum { USP_LARGEST_STORED_STACK = 16 << 20 };

static inline size_t usp_memory_read(const usp_memory *memory, uint64_t address, void *buffer,
                                     size_t size) {
    size = usp_clamp(UINT64_MAX - address, size);
    return memory->read ? usp_clamp(memory->read(memory->context, address, buffer, size), size) : 0;
}

/* How many leading bytes are readable, judged by a byte of each page. A size that comes from the
 * target goes through this before it sizes an allocation. */
uint64_t usp_memory_readable(const usp_memory *memory, uint64_t address, uint64_t size);

/* Each gives the caller one reference, and names the path or `name` in its messages. */

/* Reads the image that begins `offset` bytes into a file. */
usp_status usp_image_file_from_path(const char *path, uint64_t offset, usp_cpu cpu,
                                    usp_image_file **file, usp_error *error);

/* Reads a file that is already open, and takes it over even on failure. */
usp_status usp_image_file_adopt(const char *path, usp_file *opened, usp_image_file **file,
                                usp_error *error);

/* Reads a file's content, which must outlive the image unless it is to be copied. */
usp_status usp_image_file_from_bytes(const char *name, usp_span bytes, bool copy, usp_cpu cpu,
                                     usp_image_file **file, usp_error *error);

/* Reads the image mapped at `base`, copying whatever `memory` has no view of. `length` may be 0. */
usp_status usp_image_file_from_memory(const char *name, const usp_memory *memory, uint64_t base,
                                      uint64_t length, usp_image_file **file, usp_error *error);

/* An empty image for the caller to fill from the file's arena, or NULL. */
usp_image_file *usp_image_file_create(bool avoids_malloc);

usp_image_file *usp_image_file_retain(usp_image_file *file);
void usp_image_file_release(usp_image_file *file);

#endif
