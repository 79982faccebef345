/* The multi-stream file that holds a PDB: numbered streams, each scattered over blocks. */
#ifndef USP_FORMATS_PDB_MSF_H
#define USP_FORMATS_PDB_MSF_H

#include "base/arena.h"
#include "base/file.h"

typedef struct usp_msf {
    usp_span file; /* Each stream is loaded as it is asked for. */
    const usp_file *storage;
    uint32_t block_size;
    uint32_t stream_count;
    bool is_cut; /* The file has fewer blocks than its header counts. */
    usp_span directory;
    const size_t *block_lists; /* For each stream, where in the directory its blocks are listed. */
} usp_msf;

bool usp_is_msf(usp_span start);
usp_status usp_msf_open(usp_msf *msf, const usp_file *storage, usp_span file, usp_arena *arena,
                        usp_error *error);

/* The first `limit` bytes of a stream, copied into the arena unless they lie together in the
 * file. Empty if there is no such stream; a damaged one is empty too, and sets `*problem`. */
usp_span usp_msf_stream(const usp_msf *msf, uint32_t index, uint32_t limit, usp_arena *arena,
                        const char **problem);

#endif
