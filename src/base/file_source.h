/* What file.c needs of each host: an open file to read from, and pages to keep its bytes in. */
#ifndef USP_BASE_FILE_SOURCE_H
#define USP_BASE_FILE_SOURCE_H

#include "base/file.h"

#include <stdio.h>

/* What the system records of changes to a file. */
typedef struct usp_file_stamp {
    uint64_t size;
    uint64_t written_ns; /* A writer can set this back, as `cp -p` does. */
    uint64_t touched_ns; /* Nobody can set this back, but a rename or chmod moves it too. */
} usp_file_stamp;

typedef struct usp_file_source {
    usp_file_identity identity;
    usp_file_stamp stamp; /* When it was opened. */
    const char *path;     /* Or NULL. */
    intptr_t handle;      /* Or -1. */
    /* Linux only, for a source that is kept. */
    int64_t position; /* Tells our descriptor from any other that has taken its number. */
    usp_span mapping; /* Holds on to the file without a descriptor. Only the kernel reads it. */
} usp_file_source;

usp_status usp_source_open(usp_file_source *source, const char *path, usp_error *error);

/* Readies a source to stay open for long, in a process whose descriptors are not ours. */
usp_status usp_source_keep(usp_file_source *source, usp_error *error);

void usp_source_close(usp_file_source *source);

/* Makes a file of an open source, which it takes over even on failure. In file.c. */
usp_status usp_file_from_source(usp_file *file, usp_file_source *source, const char *name,
                                usp_error *error);

usp_status usp_fail_changed(usp_error *error, const char *name);

/* The same two as below for an open stream, whose position stays. */
bool usp_stream_stamp(FILE *stream, usp_file_stamp *stamp);
bool usp_stream_read_at(FILE *stream, uint64_t offset, void *buffer, size_t size);

/* Zeroed pages that count against no limit on memory until they are committed. NULL on
 * failure; usp_pages_free frees them. */
void *usp_pages_reserve(size_t size);

/* The rest is async-signal-safe, and leaves the thread's last error alone. */

/* Makes part of what was reserved writable. */
bool usp_pages_commit(usp_span reserved, size_t offset, size_t size);

/* False unless all the bytes could be read. */
bool usp_source_read(const usp_file_source *source, uint64_t offset, void *buffer, size_t size);

/* False if the system can no longer be asked about the file. */
bool usp_source_stamp(const usp_file_source *source, usp_file_stamp *stamp);

#endif
