/* gzip, a piece at a time. libarchive drops what it has decoded of the piece in which one is cut.
 */
#ifndef USP_BASE_GUNZIP_H
#define USP_BASE_GUNZIP_H

#include "base/stream.h"

typedef struct usp_gunzip usp_gunzip;

/* NULL unless `packed` is gzip, and zlib and memory are at hand. */
usp_gunzip *usp_gunzip_create(usp_input *packed);
void usp_gunzip_destroy(usp_gunzip *gunzip);

/* Returns 0 at the end, and sets `*damage` if that came early. */
size_t usp_gunzip_read(usp_gunzip *gunzip, usp_input *packed, void *buffer, size_t size,
                       const char **damage);

#endif
