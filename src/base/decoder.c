#include "base/decoder.h"

#include "base/import.h"

#include <errno.h>

#if USP_WITH_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#define ZLIB_FUNCTIONS(F) \
    F(inflateInit2_) \
    F(inflate) \
    F(inflateReset) \
    F(inflateEnd)
static USP_TABLE_OF(ZLIB_FUNCTIONS) USP_IMPORT(zlib, ZLIB, ZLIB_FUNCTIONS);
#endif
#if USP_WITH_LZMA
#include <lzma.h>
#define LZMA_FUNCTIONS(F) \
    F(lzma_stream_decoder) \
    F(lzma_code) \
    F(lzma_end)
static USP_TABLE_OF(LZMA_FUNCTIONS) USP_IMPORT(lzma, LZMA, LZMA_FUNCTIONS);
#endif

enum { BLOCK = 64 << 10 };

typedef struct {
    const char *name, *magic;
    bool (*start)(usp_decoder *self);
    /* Returns how much it wrote, which may be nothing. */
    size_t (*step)(usp_decoder *self, usp_input *packed, uint8_t *buffer, size_t size);
    void (*end)(usp_decoder *self);
} codec;

struct usp_decoder {
    const codec *codec;
    bool has_ended;
    const char *damage;
#if USP_WITH_ZLIB
    z_stream gzip;
#endif
#if USP_WITH_LZMA
    lzma_stream xz;
#endif
};

static bool is_next(const codec *kind, usp_input *packed) {
    usp_span magic = usp_span_of_text(kind->magic);
    return usp_span_has_prefix(usp_input_peek(packed, magic.size), magic);
}

#if USP_WITH_ZLIB

static bool start_gzip(usp_decoder *self) {
    enum { GZIP_WINDOW = 16 + MAX_WBITS };
    return usp_import(&zlib.library, NULL) == USP_OK &&
           zlib.inflateInit2_(&self->gzip, GZIP_WINDOW, ZLIB_VERSION, (int)sizeof self->gzip) ==
               Z_OK;
}

static size_t step_gzip(usp_decoder *self, usp_input *packed, uint8_t *buffer, size_t size) {
    usp_span block = usp_input_peek(packed, BLOCK);
    z_stream *stream = &self->gzip;
    stream->next_in = block.data;
    stream->avail_in = (uInt)block.size;
    stream->next_out = buffer;
    stream->avail_out = (uInt)size;
    int result = zlib.inflate(stream, Z_NO_FLUSH);
    usp_input_take(packed, block.size - stream->avail_in);
    size -= stream->avail_out;
    /* Another member may follow, or padding. */
    if (result == Z_STREAM_END && is_next(self->codec, packed))
        result = zlib.inflateReset(stream);
    self->has_ended = result != Z_OK;
    if (result == Z_MEM_ERROR)
        packed->problem = ENOMEM;
    else if (result != Z_OK && result != Z_STREAM_END)
        self->damage = stream->msg ? stream->msg : "it ends early";
    return size;
}

static void end_gzip(usp_decoder *self) {
    zlib.inflateEnd(&self->gzip);
}

#endif
#if USP_WITH_LZMA

static bool start_xz(usp_decoder *self) {
    return usp_import(&lzma.library, NULL) == USP_OK &&
           lzma.lzma_stream_decoder(&self->xz, UINT64_MAX, LZMA_CONCATENATED) == LZMA_OK;
}

static size_t step_xz(usp_decoder *self, usp_input *packed, uint8_t *buffer, size_t size) {
    usp_span block = usp_input_peek(packed, BLOCK);
    lzma_stream *stream = &self->xz;
    stream->next_in = block.data;
    stream->avail_in = block.size;
    stream->next_out = buffer;
    stream->avail_out = size;
    lzma_ret result = lzma.lzma_code(stream, block.size ? LZMA_RUN : LZMA_FINISH);
    usp_input_take(packed, block.size - stream->avail_in);
    self->has_ended = result != LZMA_OK;
    if (result == LZMA_MEM_ERROR)
        packed->problem = ENOMEM;
    else if (result != LZMA_OK && result != LZMA_STREAM_END)
        self->damage = result == LZMA_BUF_ERROR ? "it ends early" : "its data is not valid";
    return size - stream->avail_out;
}

static void end_xz(usp_decoder *self) {
    lzma.lzma_end(&self->xz);
}

#endif

usp_decoder *usp_decoder_create(usp_input *packed) {
    static const codec codecs[] = {
#if USP_WITH_ZLIB
        {"gzip", "\x1f\x8b\x08", start_gzip, step_gzip, end_gzip},
#endif
#if USP_WITH_LZMA
        {"xz", "\3757zXZ", start_xz, step_xz, end_xz},
#endif
        {0}
    };
    const codec *kind = codecs;
    while (kind->name && !is_next(kind, packed))
        kind++;
    usp_decoder *self = kind->name ? usp_alloc(1, sizeof *self) : NULL;
    if (self && kind->start(self)) {
        self->codec = kind;
        return self;
    }
    usp_free(self);
    return NULL;
}

void usp_decoder_destroy(usp_decoder *decoder) {
    if (decoder)
        decoder->codec->end(decoder);
    usp_free(decoder);
}

const char *usp_decoder_name(const usp_decoder *decoder) {
    return decoder->codec->name;
}

size_t usp_decoder_read(usp_decoder *decoder, usp_input *packed, void *buffer, size_t size,
                        const char **damage) {
    size_t written = 0;
    while (!decoder->has_ended && !written)
        written = decoder->codec->step(decoder, packed, buffer, usp_clamp(size, BLOCK));
    *damage = decoder->damage;
    return written;
}
