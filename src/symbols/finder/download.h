/* Getting one URL of a server into a scratch file. */
#ifndef USP_SYMBOLS_FINDER_DOWNLOAD_H
#define USP_SYMBOLS_FINDER_DOWNLOAD_H

#include "base/folder.h"

#include <unspool/finder.h>

struct usp_download {
    usp_scratch_file file;
    const usp_download_terms *terms;
    uint64_t size;
    uint32_t notes;     /* From usp_download_note. */
    usp_status refusal; /* Of usp_download_write: the fault is not the server's. */
};

/* Fetches into a new file in `folder`. On success the file is closed, and the caller discards it.
 */
usp_status usp_download_run(usp_download *download, const usp_finder_options *options,
                            const usp_download_terms *terms, const char *url, const char *folder,
                            usp_error *error);

#endif
