#include "profile/deflate.h"

#if USP_WITH_ZLIB
#include "base/import.h"

#define ZLIB_CONST
#include <zlib.h>

#define ZLIB_FUNCTIONS(F) \
    F(deflateInit2_) \
    F(deflate) \
    F(deflateEnd)
static USP_TABLE_OF(ZLIB_FUNCTIONS) USP_IMPORT(zlib, ZLIB, ZLIB_FUNCTIONS);

typedef struct {
    z_stream stream;
    usp_buffer *out;
} compressor;

/* No bytes end the stream. */
static usp_status compress_more(void *context, const void *bytes, size_t size) {
    compressor *state = context;
    uint8_t packed[16384];
    state->stream.next_in = bytes;
    state->stream.avail_in = (uInt)size;
    do {
        state->stream.next_out = packed;
        state->stream.avail_out = sizeof packed;
        zlib.deflate(&state->stream, size ? Z_NO_FLUSH : Z_FINISH);
        usp_put(state->out, packed, sizeof packed - state->stream.avail_out);
    } while (!state->stream.avail_out);
    return state->out->status;
}

bool usp_deflate(usp_buffer *out, usp_deflation how,
                 void (*produce)(void *context, usp_buffer *plain), void *context) {
    enum { WINDOW = 15, WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 8, FAST = 2 };
    compressor state = {.out = out};
    bool is_gzip = how == USP_GZIP_WELL;
    if (usp_import(&zlib.library, NULL) != USP_OK)
        return false;
    if (zlib.deflateInit2_(&state.stream, is_gzip ? Z_DEFAULT_COMPRESSION : FAST, Z_DEFLATED,
                           is_gzip ? WINDOW + WITH_GZIP_HEADER : WINDOW, MEMORY_LEVEL,
                           Z_DEFAULT_STRATEGY, ZLIB_VERSION, (int)sizeof state.stream) != Z_OK) {
        out->status = USP_ERROR_NO_MEMORY;
        return true;
    }
    usp_buffer plain = {compress_more, .context = &state};
    produce(context, &plain);
    out->status =
        usp_buffer_flush(&plain) == USP_OK ? compress_more(&state, NULL, 0) : plain.status;
    usp_free(plain.bytes.items);
    zlib.deflateEnd(&state.stream);
    return true;
}

#else

bool usp_deflate(usp_buffer *out, usp_deflation how,
                 void (*produce)(void *context, usp_buffer *plain), void *context) {
    (void)out, (void)how, (void)produce, (void)context;
    return false;
}

#endif
