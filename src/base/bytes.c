#include "base/bytes.h"

const char *usp_span_string(usp_span span, uint64_t offset) {
    usp_span rest = usp_span_clip(span, offset, USP_LONGEST_STRING + 1);
    return rest.size && memchr(rest.data, 0, rest.size) ? (const char *)rest.data : NULL;
}

USP_NO_SANITIZE void usp_copy_unchecked(void *to, const void *from, size_t size) {
    uint8_t *out = to;
    const uint8_t *in = from;
    for (; size >= 8; size -= 8, in += 8, out += 8)
        *(usp_unaligned64 *)out = *(const volatile usp_unaligned64 *)in;
    while (size--)
        *out++ = *(const volatile uint8_t *)in++;
}

USP_HOT usp_reader usp_reader_at(usp_span span, uint64_t offset) {
    usp_reader reader = {.span = span};
    usp_reader_seek(&reader, offset);
    return reader;
}

void usp_reader_fail(usp_reader *reader, const char *problem) {
    if (!reader->problem)
        reader->problem = problem;
}

void usp_reader_seek(usp_reader *reader, uint64_t offset) {
    if (offset > reader->span.size)
        usp_reader_fail(reader, "an offset points past the end of the data");
    else if (!reader->problem)
        reader->offset = (size_t)offset;
}

uint64_t usp_read_long_leb(usp_reader *reader, bool is_signed) {
    /* Assemblers may pad a number, so allow more bytes than 64 bits need. */
    enum { MAX_BITS = 7 * 20 };
    uint64_t value = 0;
    for (unsigned shift = 0; shift < MAX_BITS; shift += 7) {
        uint8_t byte = usp_read8(reader);
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return reader->problem ? 0 : value;
    }
    usp_reader_fail(reader, "a LEB128 number is too long");
    return 0;
}

USP_HOT const char *usp_read_string(usp_reader *reader) {
    usp_span rest = usp_span_clip(reader->span, reader->offset, usp_reader_left(reader));
    const uint8_t *end = rest.size ? memchr(rest.data, 0, rest.size) : NULL;
    if (!end) {
        usp_reader_fail(reader, "a string has no end");
        return "";
    }
    reader->offset += (size_t)(end - rest.data) + 1;
    return (const char *)rest.data;
}
