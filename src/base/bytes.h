/* Spans of untrusted little-endian bytes, and a reader that cannot leave its span.
 * All of it is async-signal-safe. */
#ifndef USP_BASE_BYTES_H
#define USP_BASE_BYTES_H

#include "base/compiler.h"

#include <string.h>

typedef struct usp_span {
    const uint8_t *data;
    size_t size;
} usp_span;

/* The bytes of an array, and those of a string literal without its terminator. */
#define USP_SPAN_OF(array) ((usp_span){(const uint8_t *)(array), sizeof(array)})
#define USP_LITERAL(string) ((usp_span){(const uint8_t *)(string), sizeof(string) - 1})

static inline usp_span usp_span_of_text(const char *text) {
    return (usp_span){(const uint8_t *)text, strlen(text)};
}

/* The part of `size` bytes at `offset` that lies inside the span. */
static inline usp_span usp_span_clip(usp_span span, uint64_t offset, uint64_t size) {
    if (offset >= span.size)
        return (usp_span){0};
    return (usp_span){span.data + offset, usp_clamp(size, span.size - (size_t)offset)};
}

static inline usp_span usp_span_from(usp_span span, uint64_t offset) {
    return usp_span_clip(span, offset, UINT64_MAX);
}

static inline bool usp_span_holds(usp_span span, uint64_t offset, uint64_t size) {
    return offset <= span.size && size <= span.size - offset;
}

static inline bool usp_span_starts_with(usp_span span, const void *prefix, size_t size) {
    return span.size >= size && memcmp(span.data, prefix, size) == 0;
}

static inline bool usp_span_has_prefix(usp_span span, usp_span prefix) {
    return usp_span_starts_with(span, prefix.data, prefix.size);
}

/* Any number of records can point into one string, so its length multiplies the work. */
enum { USP_LONGEST_STRING = 64 * 1024 };

/* The terminated string at `offset`; NULL if there is none, or it is longer than that. */
const char *usp_span_string(usp_span span, uint64_t offset);

/* Unchecked, unaligned loads. Every supported host and target is little-endian. */
static inline uint16_t usp_load16(const void *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t usp_load32(const void *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t usp_load64(const void *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t usp_load_word(const void *at, unsigned word_size) {
    return word_size == 8 ? usp_load64(at) : usp_load32(at);
}

/* memcpy for live stacks, whose red zones a sanitizer's own memcpy would report. */
void usp_copy_unchecked(void *to, const void *from, size_t size);

/* Fails once: after the first problem every read gives zero, so a parser reads straight through
 * and checks `problem` at the end. `offset` then stays where the problem arose. */
typedef struct usp_reader {
    usp_span span;
    size_t offset;
    const char *problem; /* A static phrase. */
} usp_reader;

usp_reader usp_reader_at(usp_span span, uint64_t offset);
void usp_reader_fail(usp_reader *reader, const char *problem);
void usp_reader_seek(usp_reader *reader, uint64_t offset);

static inline size_t usp_reader_left(const usp_reader *reader) {
    return reader->problem ? 0 : reader->span.size - reader->offset;
}

/* The next `size` bytes, or an empty span. */
static inline usp_span usp_read_span(usp_reader *reader, uint64_t size) {
    if (USP_UNLIKELY(size > usp_reader_left(reader))) {
        usp_reader_fail(reader, "the data ends early");
        return (usp_span){0};
    }
    usp_span span = {size ? reader->span.data + reader->offset : NULL, (size_t)size};
    reader->offset += (size_t)size;
    return span;
}

static inline void usp_reader_skip(usp_reader *reader, uint64_t size) {
    (void)usp_read_span(reader, size);
}

static inline uint8_t usp_read8(usp_reader *reader) {
    usp_span span = usp_read_span(reader, 1);
    return span.size ? span.data[0] : 0;
}

static inline uint16_t usp_read16(usp_reader *reader) {
    usp_span span = usp_read_span(reader, 2);
    return span.size ? usp_load16(span.data) : 0;
}

static inline uint32_t usp_read32(usp_reader *reader) {
    usp_span span = usp_read_span(reader, 4);
    return span.size ? usp_load32(span.data) : 0;
}

static inline uint64_t usp_read64(usp_reader *reader) {
    usp_span span = usp_read_span(reader, 8);
    return span.size ? usp_load64(span.data) : 0;
}

static inline uint64_t usp_read_word(usp_reader *reader, unsigned word_size) {
    return word_size == 8 ? usp_read64(reader) : usp_read32(reader);
}

uint64_t usp_read_long_leb(usp_reader *reader, bool is_signed);

static inline uint64_t usp_read_uleb(usp_reader *reader) {
    if (usp_reader_left(reader) && reader->span.data[reader->offset] < 0x80)
        return reader->span.data[reader->offset++];
    return usp_read_long_leb(reader, false);
}

static inline int64_t usp_read_sleb(usp_reader *reader) {
    return (int64_t)usp_read_long_leb(reader, true);
}

/* A terminated string of any length; "" after a failure. */
const char *usp_read_string(usp_reader *reader);

#endif
