/* The pages of a target that were read while it stood still, for use once it runs again. */
#ifndef USP_RUNTIMES_SNAPSHOT_H
#define USP_RUNTIMES_SNAPSHOT_H

#include "base/dict.h"
#include "space/image_file.h"

/* Zero is empty. */
typedef struct usp_snapshot {
    usp_memory source; /* Without a reader it takes no more pages, and threads may share it. */
    usp_dict pages;
    usp_arena arena;
} usp_snapshot;

/* A usp_read_fn whose context is the snapshot. */
size_t usp_snapshot_read(void *context, uint64_t address, void *buffer, size_t size);

static inline usp_memory usp_snapshot_memory(usp_snapshot *snapshot) {
    return (usp_memory){.read = usp_snapshot_read, .context = snapshot};
}

void usp_snapshot_free(usp_snapshot *snapshot);

#endif
