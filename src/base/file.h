/* A whole file in memory. */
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
    usp_span bytes;
    usp_file_identity identity;
    bool is_copy; /* Or else a mapping. */
} usp_file;

/* Maps or copies a regular file and keeps no descriptor. Anything else, such as a pipe that would
 * block, is refused. Never calls malloc on Linux. */
usp_status usp_file_open(usp_file *file, const char *path, usp_error *error);
void usp_file_close(usp_file *file);

usp_status usp_file_identify(const char *path, usp_file_identity *identity, usp_error *error);

/* What usp_file_open would choose now. */
bool usp_file_is_to_be_copied(const usp_file_identity *identity);

/* Whether the bytes that were opened at `path` are sure to be there still. */
bool usp_file_is_intact(const usp_file *file, const char *path);

#endif
