/* Reading text a line at a time, without reading ahead. */
#include "base/stream.h"
#include "base/utf16.h"

#include <errno.h>
#include <unspool/pasted.h>

enum { LONGEST_LINE = 1 << 20 };

typedef struct {
    FILE *stream;
    usp_encoding encoding;
    USP_VECTOR(uint8_t) bytes;
    USP_VECTOR(char) text;
} line_reader;

static usp_span bytes_of(const line_reader *self) {
    return (usp_span){self->bytes.items, self->bytes.count};
}

static bool has_ended(const line_reader *self) {
    const uint8_t *end = self->bytes.items + self->bytes.count;
    if (self->encoding == USP_UTF8)
        return end[-1] == '\n';
    return self->bytes.count % 2 == 0 &&
           usp_load16(end - 2) == (self->encoding == USP_UTF16 ? '\n' : '\n' << 8);
}

/* Leaves no bytes at the end of the text. */
static usp_status read_line(line_reader *self, bool is_first, usp_error *error) {
    self->bytes.count = 0;
    for (int next; (next = getc(self->stream)) != EOF;) {
        if (self->bytes.count == LONGEST_LINE)
            return usp_fail(error, USP_ERROR_LIMIT, "it has a line of more than 1 MiB");
        if (!usp_vector_push(&self->bytes, (uint8_t)next))
            return usp_fail_no_memory(error);
        size_t mark = 0;
        if (is_first)
            self->encoding = usp_encoding_of(bytes_of(self), &mark);
        if (mark) {
            self->bytes.count = 0;
            is_first = false;
        } else if (has_ended(self)) {
            break;
        }
    }
    return ferror(self->stream) ? usp_fail_errno(error, errno, "it cannot be read") : USP_OK;
}

/* A log has a run of zeros where its writer crashed. Other files have them among their first
 * bytes, many times or beside other control characters. */
static bool is_text(const char *text, size_t length) {
    size_t runs = 0, controls = 0;
    for (size_t i = 0; i < length; i++) {
        runs += !text[i] && (!i || text[i - 1]);
        controls += text[i] > 0 && text[i] < '\a';
    }
    return !runs || (runs == 1 && !controls && text[0] != '\x1f');
}

static size_t blank_out_zeros(char *text, size_t length) {
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i])
            text[kept++] = text[i];
        else if (i + 1 == length || text[i + 1])
            text[kept++] = ' ';
    }
    return kept;
}

static usp_status decode(line_reader *self, bool is_first, usp_error *error) {
    size_t length = usp_to_utf8(self->encoding, bytes_of(self), NULL);
    if (!usp_vector_reserve(&self->text, length + 1))
        return usp_fail_no_memory(error);
    char *text = self->text.items;
    usp_to_utf8(self->encoding, bytes_of(self), text);
    if (is_first && !is_text(text, length))
        return usp_fail(error, USP_ERROR_FORMAT,
                        "it is not text; unpack it if it is compressed, and give UTF-16 a "
                        "byte-order mark");
    length = blank_out_zeros(text, length);
    while (length && (text[length - 1] == '\n' || text[length - 1] == '\r'))
        length--;
    text[length] = 0;
    return USP_OK;
}

/* A carriage return alone ends a line too. */
static usp_status visit_each(char *text, usp_line_fn visit, void *context, usp_error *error) {
    for (char *end; (end = strchr(text, '\r')); text = end + 1) {
        *end = 0;
        usp_status status = visit(context, text, error);
        if (status != USP_OK)
            return status;
    }
    return visit(context, text, error);
}

usp_status usp_read_pasted(const char *path, usp_line_fn visit, void *context, usp_error *error) {
    usp_error unwanted;
    error = error ? error : &unwanted;
    usp_input input;
    usp_status status = usp_input_open(&input, path, error);
    line_reader self = {.stream = input.stream};
    for (bool is_first = true; status == USP_OK; is_first = false) {
        status = read_line(&self, is_first, error);
        if (status == USP_OK && !self.bytes.count)
            break;
        if (status == USP_OK)
            status = decode(&self, is_first, error);
        status = status == USP_OK
                     ? visit_each(self.text.items, visit, context, error)
                     : usp_blame(error, status, strcmp(path, "-") ? path : "standard input");
    }
    usp_free(self.bytes.items);
    usp_free(self.text.items);
    usp_input_close(&input);
    return status;
}
