#include "profile/buffer.h"

#include <errno.h>
#include <stdio.h>

usp_status usp_buffer_flush(usp_buffer *buffer) {
    if (buffer->status == USP_OK && buffer->bytes.count)
        buffer->status = buffer->write(buffer->context, buffer->bytes.items, buffer->bytes.count);
    buffer->bytes.count = 0;
    return buffer->status;
}

void usp_put(usp_buffer *buffer, const void *bytes, size_t size) {
    enum { PILE = 64 << 10 };
    if (buffer->status != USP_OK || !size)
        return;
    if (!usp_vector_reserve(&buffer->bytes, size)) {
        buffer->status = USP_ERROR_NO_MEMORY;
        return;
    }
    memcpy(buffer->bytes.items + buffer->bytes.count, bytes, size);
    buffer->bytes.count += size;
    if (buffer->write && buffer->bytes.count >= PILE)
        usp_buffer_flush(buffer);
}

void usp_put_text(usp_buffer *buffer, const char *text) {
    usp_put(buffer, text, strlen(text));
}

void usp_put_decimal(usp_buffer *buffer, uint64_t number) {
    char digits[20];
    size_t start = sizeof digits;
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    usp_put(buffer, digits + start, sizeof digits - start);
}

void usp_put_uleb(usp_buffer *buffer, uint64_t number) {
    uint8_t bytes[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    usp_put(buffer, bytes, size);
}

/* The length of the printable character at `text`, or 0. */
static size_t printable_length(const uint8_t *text) {
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return text[0] >= ' ' && text[0] < 0x7f;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    uint32_t point = text[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    static const uint32_t refused[][2] = {
        {0x2028, 0x202e}, {0x2066, 0x2069}, {0xd800, 0xdfff}, {0x110000, UINT32_MAX}};
    for (size_t i = 0; i < USP_COUNT(refused); i++)
        if (point >= refused[i][0] && point <= refused[i][1])
            return 0;
    return point >= (length == 2 ? 0xa0U : length == 3 ? 0x800U : 0x10000U) ? length : 0;
}

void usp_put_clean(usp_buffer *buffer, const char *text) {
    while (*text) {
        size_t size = 0;
        for (size_t length; (length = printable_length((const uint8_t *)text + size));)
            size += length;
        usp_put(buffer, text, size);
        text += size;
        if (*text) {
            usp_put_text(buffer, "\xef\xbf\xbd");
            text++;
        }
    }
}

void usp_put_json(usp_buffer *buffer, const char *text) {
    usp_put_text(buffer, "\"");
    for (;; text++) {
        size_t plain = strcspn(text, "\"\\<");
        usp_put(buffer, text, plain);
        text += plain;
        if (!*text)
            break;
        usp_put_text(buffer, *text == '<' ? "\\u003c" : *text == '"' ? "\\\"" : "\\\\");
    }
    usp_put_text(buffer, "\"");
}

usp_status usp_output_write(void *context, const void *bytes, size_t size) {
    usp_output *output = context;
    if (fwrite(bytes, 1, size, output->stream) == size && fflush(output->stream) == 0)
        return USP_OK;
    output->problem = errno ? errno : EIO;
    return USP_ERROR_IO;
}

int usp_output_close(usp_output *output) {
    return fclose(output->stream) != 0 && !output->problem ? errno : output->problem;
}
