#include "profile/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <unspool/escape.h>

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

static void put_piece(void *buffer, const char *text, size_t size) {
    usp_put(buffer, text, size);
}

void usp_put_clean(usp_buffer *buffer, const char *text) {
    usp_escape(text, USP_ESCAPE_REPLACE, put_piece, buffer);
}

void usp_put_json(usp_buffer *buffer, const char *text) {
    usp_put_text(buffer, "\"");
    usp_escape(text, USP_ESCAPE_SCRIPT, put_piece, buffer);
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
