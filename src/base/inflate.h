/* Decompression. */
#ifndef USP_BASE_INFLATE_H
#define USP_BASE_INFLATE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/file.h"

typedef enum usp_compression { USP_ZLIB, USP_ZSTD } usp_compression;

/* Deflate cannot exceed this ratio, and real debug information is nowhere near it. */
enum { USP_MAX_RATIO = 1032 };

/* Refuses a claimed size that the input is too small to justify. */
usp_status usp_check_inflated_size(uint64_t packed_size, uint64_t size, usp_error *error);

/* Inflates `packed`, which a header claims to hold `size` bytes, into the arena, after that check.
 */
usp_status usp_inflate(usp_arena *arena, usp_compression compression, usp_span packed,
                       uint64_t size, usp_span *bytes, usp_error *error);

/* Inflates an xz stream into the arena. Empty if it is damaged, or past 256 MiB or 256 to 1. */
usp_span usp_inflate_xz(usp_span packed, usp_arena *arena);

/* For usp_blocking_parts: ISO C cannot list a function among objects. */
extern const char usp_inflate_anchor;

#endif
