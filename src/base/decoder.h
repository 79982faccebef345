/* gzip and xz, a piece at a time. libarchive drops what it has decoded of the piece in which such a
 * stream is cut. */
#ifndef USP_BASE_DECODER_H
#define USP_BASE_DECODER_H

#include "base/stream.h"

typedef struct usp_decoder usp_decoder;

/* NULL unless `packed` is of one of those kinds, and its library and memory are at hand. */
usp_decoder *usp_decoder_create(usp_input *packed);
void usp_decoder_destroy(usp_decoder *decoder);

const char *usp_decoder_name(const usp_decoder *decoder);

/* Returns 0 at the end, and sets `*damage` if that came early. */
size_t usp_decoder_read(usp_decoder *decoder, usp_input *packed, void *buffer, size_t size,
                        const char **damage);

#endif
