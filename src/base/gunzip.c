#include "base/gunzip.h"

#if USP_WITH_ZLIB

#include "base/import.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#define ZLIB_FUNCTIONS(F) F(inflateInit2_) F(inflate) F(inflateReset) F(inflateEnd)
static USP_TABLE_OF(ZLIB_FUNCTIONS) USP_IMPORT(zlib, ZLIB, ZLIB_FUNCTIONS);

enum { BLOCK = 64 << 10, GZIP_WINDOW = 16 + MAX_WBITS };

struct usp_gunzip {
    z_stream stream;
    bool has_ended;
    const char *damage;
};

static bool is_gzip(usp_input *packed) {
    return usp_span_has_prefix(usp_input_peek(packed, 3), USP_LITERAL("\x1f\x8b\x08"));
}

usp_gunzip *usp_gunzip_create(usp_input *packed) {
    if (!is_gzip(packed) || usp_import(&zlib.library, NULL) != USP_OK)
        return NULL;
    usp_gunzip *self = usp_alloc(1, sizeof *self);
    if (self && zlib.inflateInit2_(&self->stream, GZIP_WINDOW, ZLIB_VERSION,
                                   (int)sizeof self->stream) == Z_OK)
        return self;
    usp_free(self);
    return NULL;
}

void usp_gunzip_destroy(usp_gunzip *gunzip) {
    if (gunzip)
        zlib.inflateEnd(&gunzip->stream);
    usp_free(gunzip);
}

static void inflate_block(usp_gunzip *self, usp_input *packed) {
    usp_span block = usp_input_peek(packed, BLOCK);
    self->stream.next_in = block.data;
    self->stream.avail_in = (uInt)block.size;
    int result = zlib.inflate(&self->stream, Z_NO_FLUSH);
    usp_input_take(packed, block.size - self->stream.avail_in);
    /* Another member may follow, or padding. */
    if (result == Z_STREAM_END && is_gzip(packed))
        result = zlib.inflateReset(&self->stream);
    self->has_ended = result != Z_OK;
    if (result == Z_MEM_ERROR)
        packed->problem = ENOMEM;
    else if (result != Z_OK && result != Z_STREAM_END)
        self->damage = self->stream.msg ? self->stream.msg : "it ends early";
}

size_t usp_gunzip_read(usp_gunzip *gunzip, usp_input *packed, void *buffer, size_t size,
                       const char **damage) {
    uInt room = (uInt)usp_clamp(size, BLOCK);
    gunzip->stream.next_out = buffer;
    gunzip->stream.avail_out = room;
    while (!gunzip->has_ended && gunzip->stream.avail_out == room)
        inflate_block(gunzip, packed);
    *damage = gunzip->damage;
    return room - gunzip->stream.avail_out;
}

#else

usp_gunzip *usp_gunzip_create(usp_input *packed) {
    (void)packed;
    return NULL;
}

void usp_gunzip_destroy(usp_gunzip *gunzip) {
    (void)gunzip;
}

size_t usp_gunzip_read(usp_gunzip *gunzip, usp_input *packed, void *buffer, size_t size,
                       const char **damage) {
    (void)gunzip, (void)packed, (void)buffer, (void)size;
    *damage = NULL;
    return 0;
}

#endif
