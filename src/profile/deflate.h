/* Compressing what is written to a buffer. */
#ifndef USP_PROFILE_DEFLATE_H
#define USP_PROFILE_DEFLATE_H

#include "profile/buffer.h"

typedef enum usp_deflation { USP_GZIP_WELL, USP_ZLIB_FAST } usp_deflation;

/* Appends to `out` what `produce` puts into `plain`. False, with nothing done, without zlib. */
bool usp_deflate(usp_buffer *out, usp_deflation how,
                 void (*produce)(void *context, usp_buffer *plain), void *context);

#endif
