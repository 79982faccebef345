/* The "plain LZ77" of Microsoft's [MS-XCA], with which ETW compresses buffers. */
#ifndef USP_FORMATS_ETL_XPRESS_H
#define USP_FORMATS_ETL_XPRESS_H

#include "base/bytes.h"

/* Returns how many bytes it wrote, which is less than `size` if `packed` is cut or damaged. */
size_t usp_xpress_inflate(usp_span packed, uint8_t *bytes, size_t size);

#endif
