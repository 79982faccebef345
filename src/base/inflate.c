#include "base/inflate.h"

#include "base/alloc.h"
#include "base/import.h"
#include "base/out_of_memory.h"

#include <inttypes.h>
#if USP_WITH_LZMA
#include <lzma.h>
#define LZMA_FUNCTIONS(F) F(lzma_stream_buffer_decode)
static USP_TABLE_OF(LZMA_FUNCTIONS) USP_IMPORT(lzma, LZMA, LZMA_FUNCTIONS);
#endif
#if USP_WITH_LIBDEFLATE
#include <libdeflate.h>
#define LIBDEFLATE_FUNCTIONS(F) \
    F(libdeflate_alloc_decompressor) \
    F(libdeflate_zlib_decompress) \
    F(libdeflate_free_decompressor)
static USP_TABLE_OF(LIBDEFLATE_FUNCTIONS) USP_IMPORT(libdeflate, LIBDEFLATE, LIBDEFLATE_FUNCTIONS);
#elif USP_WITH_ZLIB
#include <zlib.h>
#define ZLIB_FUNCTIONS(F) F(uncompress)
static USP_TABLE_OF(ZLIB_FUNCTIONS) USP_IMPORT(zlib, ZLIB, ZLIB_FUNCTIONS);
#endif
#if USP_WITH_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#define ZSTD_FUNCTIONS(F) \
    F(ZSTD_decompress) \
    F(ZSTD_getErrorCode)
static USP_TABLE_OF(ZSTD_FUNCTIONS) USP_IMPORT(zstd, ZSTD, ZSTD_FUNCTIONS);
#endif

const char usp_inflate_anchor = 0;

#define MAX_SECTION ((uint64_t)UINT32_MAX)

#if USP_WITH_ZLIB || USP_WITH_ZSTD
static usp_status fail_in_library(usp_error *error) {
    usp_note_oom();
    return usp_fail_no_memory(error);
}
#endif

static usp_status inflate_zlib(usp_span packed, uint8_t *bytes, size_t size, usp_error *error) {
#if USP_WITH_LIBDEFLATE
    if (usp_import(&libdeflate.library, error) != USP_OK)
        return USP_ERROR_UNSUPPORTED;
    struct libdeflate_decompressor *state = libdeflate.libdeflate_alloc_decompressor();
    if (!state)
        return fail_in_library(error);
    enum libdeflate_result result =
        libdeflate.libdeflate_zlib_decompress(state, packed.data, packed.size, bytes, size, NULL);
    libdeflate.libdeflate_free_decompressor(state);
    return result == LIBDEFLATE_SUCCESS
               ? USP_OK
               : usp_fail(error, USP_ERROR_FORMAT, "its zlib data is damaged");
#elif USP_WITH_ZLIB
    if (usp_import(&zlib.library, error) != USP_OK)
        return USP_ERROR_UNSUPPORTED;
    uLongf produced = (uLongf)size;
    int result = zlib.uncompress(bytes, &produced, packed.data, (uLong)packed.size);
    if (result == Z_OK && produced == size)
        return USP_OK;
    if (result == Z_MEM_ERROR)
        return fail_in_library(error);
    return usp_fail(error, USP_ERROR_FORMAT, "its zlib data is damaged");
#else
    (void)packed, (void)bytes, (void)size;
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "it needs zlib, which this build leaves out");
#endif
}

static usp_status inflate_zstd(usp_span packed, uint8_t *bytes, size_t size, usp_error *error) {
#if USP_WITH_ZSTD
    if (usp_import(&zstd.library, error) != USP_OK)
        return USP_ERROR_UNSUPPORTED;
    size_t result = zstd.ZSTD_decompress(bytes, size, packed.data, packed.size);
    if (result == size)
        return USP_OK;
    if (zstd.ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return fail_in_library(error);
    return usp_fail(error, USP_ERROR_FORMAT, "its zstd data is damaged");
#else
    (void)packed, (void)bytes, (void)size;
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "it needs zstd, which this build leaves out");
#endif
}

usp_status usp_check_inflated_size(uint64_t packed_size, uint64_t size, usp_error *error) {
    if (size <= MAX_SECTION && size / USP_MAX_RATIO <= packed_size)
        return USP_OK;
    return usp_fail(error, USP_ERROR_LIMIT,
                    "%" PRIu64 " compressed bytes claim to hold %" PRIu64
                    ", past the limit of 4 GiB or %d to 1",
                    packed_size, size, USP_MAX_RATIO);
}

usp_status usp_inflate(usp_arena *arena, usp_compression compression, usp_span packed,
                       uint64_t size, usp_span *bytes, usp_error *error) {
    usp_status status = usp_check_inflated_size(packed.size, size, error);
    if (status != USP_OK)
        return status;
    uint8_t *inflated = usp_arena_alloc(arena, (size_t)size, 1);
    if (!inflated)
        return usp_fail_no_memory(error);
    *bytes = (usp_span){inflated, (size_t)size};
    return compression == USP_ZLIB ? inflate_zlib(packed, inflated, (size_t)size, error)
                                   : inflate_zstd(packed, inflated, (size_t)size, error);
}

#if USP_WITH_LZMA
usp_span usp_inflate_xz(usp_span packed, usp_arena *arena) {
    const uint64_t most_memory = 256 << 20, most_ratio = 256;
    if (usp_import(&lzma.library, NULL) != USP_OK)
        return (usp_span){0};
    /* The size is only in the stream's index; guessing low and doubling is simpler. */
    for (uint64_t ratio = 8; ratio <= most_ratio && packed.size <= most_memory / ratio;
         ratio *= 2) {
        size_t capacity = (size_t)(packed.size * ratio), used = 0, size = 0;
        uint8_t *bytes = usp_alloc(capacity, 1);
        if (!bytes)
            break;
        uint64_t limit = most_memory / 2; /* For the dictionary: xz -9 needs 65 MiB. */
        lzma_ret result = lzma.lzma_stream_buffer_decode(&limit, 0, NULL, packed.data, &used,
                                                         packed.size, bytes, &size, capacity);
        const char *kept = result == LZMA_OK ? usp_arena_text(arena, bytes, size) : NULL;
        usp_free(bytes);
        if (result == LZMA_MEM_ERROR)
            usp_note_oom();
        if (result != LZMA_BUF_ERROR)
            return (usp_span){(const uint8_t *)kept, kept ? size : 0};
    }
    return (usp_span){0};
}
#else
usp_span usp_inflate_xz(usp_span packed, usp_arena *arena) {
    (void)packed;
    (void)arena;
    return (usp_span){0};
}
#endif
