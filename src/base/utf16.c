#include "base/utf16.h"

usp_encoding usp_encoding_of(usp_span start, size_t *mark) {
    usp_encoding encoding = usp_span_has_prefix(start, USP_LITERAL("\xff\xfe")) ? USP_UTF16
                            : usp_span_has_prefix(start, USP_LITERAL("\xfe\xff"))
                                ? USP_UTF16_BIG_ENDIAN
                                : USP_UTF8;
    *mark = encoding != USP_UTF8                                      ? 2
            : usp_span_has_prefix(start, USP_LITERAL("\xef\xbb\xbf")) ? 3
                                                                      : 0;
    return encoding;
}

static size_t put_utf8(char *out, uint32_t point) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned trailing = (unsigned)((point >= 0x80) + (point >= 0x800) + (point >= 0x10000));
    out[0] = (char)(leads[trailing] | point >> (6 * trailing));
    for (unsigned i = 1; i <= trailing; i++)
        out[i] = (char)(0x80 | ((point >> (6 * (trailing - i))) & 0x3f));
    return 1 + trailing;
}

static uint32_t unit_at(usp_encoding encoding, usp_span bytes, size_t index) {
    if (index >= bytes.size / 2)
        return 0;
    const uint8_t *unit = bytes.data + 2 * index;
    return encoding == USP_UTF16 ? usp_load16(unit) : (uint32_t)unit[0] << 8 | unit[1];
}

size_t usp_to_utf8(usp_encoding encoding, usp_span bytes, char *text) {
    enum { REPLACEMENT = 0xfffd };
    if (encoding == USP_UTF8) {
        if (text && bytes.size)
            memcpy(text, bytes.data, bytes.size);
        return bytes.size;
    }
    size_t length = 0;
    for (size_t i = 0; i < bytes.size / 2; i++) {
        uint32_t point = unit_at(encoding, bytes, i);
        if ((point & 0xfc00) == 0xd800 && (unit_at(encoding, bytes, i + 1) & 0xfc00) == 0xdc00)
            point = 0x10000 + ((point & 0x3ff) << 10 | (unit_at(encoding, bytes, ++i) & 0x3ff));
        else if ((point & 0xf800) == 0xd800)
            point = REPLACEMENT;
        char unused[4];
        length += put_utf8(text ? text + length : unused, point);
    }
    return length;
}

char *usp_arena_utf16(usp_arena *arena, usp_span units) {
    char *text = usp_arena_alloc(arena, usp_to_utf8(USP_UTF16, units, NULL) + 1, 1);
    if (text)
        usp_to_utf8(USP_UTF16, units, text);
    return text;
}

usp_span usp_read_utf16(usp_reader *reader) {
    usp_span rest = usp_span_clip(reader->span, reader->offset, usp_reader_left(reader));
    size_t count = 0;
    while (unit_at(USP_UTF16, rest, count))
        count++;
    usp_reader_skip(reader, usp_min(2 * count + 2, rest.size));
    return usp_span_clip(rest, 0, 2 * count);
}
