/* Files in the cache that hold what was costly to work out from a local one. Both functions do
 * nothing unless the provider is a finder with USP_FINDER_KEEP_INFLATED. */
#ifndef USP_SYMBOLS_FINDER_DERIVED_H
#define USP_SYMBOLS_FINDER_DERIVED_H

#include "space/locate.h"

/* Zero is a closed one. */
typedef struct {
    usp_file file;
    char *path;
} usp_derived;

/* Opens what was kept for this very file under `role`. Bytes of no meaning follow the parts. Only
 * what is loaded is checked for damage, so usp_file_read is not for this file. */
bool usp_open_derived(usp_provider provider, const usp_image_file *source, const char *role,
                      usp_derived *derived);

/* Removes a file that has proved damaged, so that it is made anew. */
void usp_close_derived(usp_derived *derived);

/* Keeps the parts, one after another. They may be stored in `source`. */
void usp_keep_derived(usp_provider provider, const usp_image_file *source, const char *role,
                      const usp_span *parts, size_t count);

#endif
