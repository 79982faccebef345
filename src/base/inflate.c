#include "base/inflate.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/out_of_memory.h"

#include <inttypes.h>
#if USP_WITH_LZMA
#include <lzma.h>
#endif
#if USP_WITH_LIBDEFLATE
#include <libdeflate.h>
#elif USP_WITH_ZLIB
#include <zlib.h>
#endif
#if USP_WITH_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

/* Deflate cannot exceed this ratio, and real debug information is nowhere near it. */
enum { MAX_RATIO = 1032 };
#define MAX_SECTION ((uint64_t)UINT32_MAX)

#if USP_WITH_ZLIB || USP_WITH_ZSTD
static usp_status fail_in_library(usp_error *error) {
    usp_note_oom();
    return usp_fail_no_memory(error);
}
#endif

static usp_status inflate_zlib(usp_span packed, uint8_t *bytes, size_t size, usp_error *error) {
#if USP_WITH_LIBDEFLATE
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    if (!state)
        return fail_in_library(error);
    enum libdeflate_result result =
        libdeflate_zlib_decompress(state, packed.data, packed.size, bytes, size, NULL);
    libdeflate_free_decompressor(state);
    return result == LIBDEFLATE_SUCCESS
               ? USP_OK
               : usp_fail(error, USP_ERROR_FORMAT, "its zlib data is damaged");
#elif USP_WITH_ZLIB
    uLongf produced = (uLongf)size;
    int result = uncompress(bytes, &produced, packed.data, (uLong)packed.size);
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
    size_t result = ZSTD_decompress(bytes, size, packed.data, packed.size);
    if (result == size)
        return USP_OK;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return fail_in_library(error);
    return usp_fail(error, USP_ERROR_FORMAT, "its zstd data is damaged");
#else
    (void)packed, (void)bytes, (void)size;
    return usp_fail(error, USP_ERROR_UNSUPPORTED, "it needs zstd, which this build leaves out");
#endif
}

usp_status usp_check_inflated_size(uint64_t packed_size, uint64_t size, usp_error *error) {
    if (size <= MAX_SECTION && size / MAX_RATIO <= packed_size)
        return USP_OK;
    return usp_fail(error, USP_ERROR_LIMIT,
                    "%" PRIu64 " compressed bytes claim to hold %" PRIu64
                    ", past the limit of 4 GiB or %d to 1",
                    packed_size, size, MAX_RATIO);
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
    /* The size is only in the stream's index; guessing low and doubling is simpler. */
    for (uint64_t ratio = 8; ratio <= most_ratio && packed.size <= most_memory / ratio;
         ratio *= 2) {
        size_t capacity = (size_t)(packed.size * ratio), used = 0, size = 0;
        uint8_t *bytes = usp_alloc(capacity, 1);
        if (!bytes)
            break;
        uint64_t limit = most_memory / 2; /* For the dictionary: xz -9 needs 65 MiB. */
        lzma_ret result = lzma_stream_buffer_decode(&limit, 0, NULL, packed.data, &used,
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

bool usp_is_zstd(usp_span bytes) {
    return usp_span_has_prefix(bytes, USP_LITERAL("\x28\xb5\x2f\xfd"));
}

void usp_inflated_free(usp_inflated *inflated) {
    usp_pages_free((void *)inflated->bytes.data, inflated->reserved);
    *inflated = (usp_inflated){0};
}

#if USP_WITH_ZSTD

enum { PAGE = 4096, CHUNK = 32 * PAGE, FREE_ALLOWANCE = 128 << 20 };
#define MAX_STREAM ((uint64_t)1 << (sizeof(void *) == 8 ? 36 : 30))

/* Copies into untouched pages, leaving those untouched that would stay zero. Returns how much it
 * wrote. */
static size_t copy_sparsely(uint8_t *to, usp_span from) {
    size_t copied = 0;
    for (size_t at = 0; at < from.size; at += PAGE) {
        usp_span page = usp_span_clip(from, at, PAGE);
        if (page.data[0] || memcmp(page.data, page.data + 1, page.size - 1) != 0) {
            memcpy(to + at, page.data, page.size);
            copied += page.size;
        }
    }
    return copied;
}

/* `allowance` is how much more may become resident. */
static usp_status append(usp_inflated *inflated, usp_span chunk, uint64_t *allowance,
                         usp_error *error) {
    if (*allowance < chunk.size)
        return usp_fail(
            error, USP_ERROR_LIMIT,
            "it inflates to more than %d times its size, zeros aside; unpack it with zstd -d",
            MAX_RATIO);
    size_t size = inflated->bytes.size;
    if (chunk.size > inflated->reserved - size) {
        if (inflated->reserved >= MAX_STREAM)
            return usp_fail(error, USP_ERROR_LIMIT,
                            "it inflates to more than %" PRIu64 " GiB; unpack it with zstd -d",
                            MAX_STREAM >> 30);
        size_t reserved = inflated->reserved ? 2 * inflated->reserved : (size_t)64 * CHUNK;
        uint8_t *larger = usp_pages_alloc(reserved);
        if (!larger)
            return usp_fail_no_memory(error);
        copy_sparsely(larger, inflated->bytes);
        usp_inflated_free(inflated);
        *inflated = (usp_inflated){.bytes = {larger, size}, .reserved = reserved};
    }
    *allowance -= copy_sparsely((uint8_t *)inflated->bytes.data + size, chunk);
    inflated->bytes.size += chunk.size;
    return USP_OK;
}

usp_status usp_inflate_sparse(const usp_file *storage, usp_span packed, usp_inflated *inflated,
                              usp_error *error) {
    *inflated = (usp_inflated){0};
    ZSTD_DStream *stream = ZSTD_createDStream();
    uint8_t *chunk = usp_pages_alloc(2 * (size_t)CHUNK); /* For output, and then for input. */
    usp_status status = stream && chunk ? USP_OK : usp_fail_no_memory(error);
    uint64_t allowance = FREE_ALLOWANCE + (uint64_t)packed.size * MAX_RATIO;
    ZSTD_inBuffer input = {0};
    for (bool more = true; status == USP_OK && more;) {
        if (input.pos == input.size) {
            usp_span piece = usp_span_clip(packed, 0, CHUNK);
            if (!usp_file_read(storage, piece, chunk + CHUNK)) {
                status = usp_fail(error, USP_ERROR_IO, "it can no longer be read");
                break;
            }
            input = (ZSTD_inBuffer){chunk + CHUNK, piece.size, 0};
            packed = usp_span_from(packed, piece.size);
        }
        ZSTD_outBuffer output = {chunk, CHUNK, 0};
        size_t pending = ZSTD_decompressStream(stream, &output, &input);
        if (ZSTD_getErrorCode(pending) == ZSTD_error_memory_allocation)
            status = fail_in_library(error);
        else if (output.pos)
            status = append(inflated, (usp_span){chunk, output.pos}, &allowance, error);
        more = !ZSTD_isError(pending) &&
               (packed.size || input.pos < input.size || (pending && output.pos));
        inflated->is_cut = pending != 0;
    }
    if (status == USP_OK && !inflated->bytes.size)
        status = usp_fail(error, USP_ERROR_FORMAT, "its zstd data is cut or damaged at the start");
    usp_pages_free(chunk, 2 * (size_t)CHUNK);
    ZSTD_freeDStream(stream);
    if (status != USP_OK)
        usp_inflated_free(inflated);
    return status;
}

#else

usp_status usp_inflate_sparse(const usp_file *storage, usp_span packed, usp_inflated *inflated,
                              usp_error *error) {
    *inflated = (usp_inflated){0};
    (void)storage;
    return inflate_zstd(packed, NULL, 0, error);
}

#endif
