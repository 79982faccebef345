#include "base/contents.h"

#include "base/os.h"
#include "base/unpack.h"
#include "base/utf16.h"

#include <errno.h>
#include <inttypes.h>

enum { PAGE = 4096, CHUNK = 32 * PAGE, MOST_TEXT = 256 << 20 };
#define MOST_KEPT ((uint64_t)1 << (sizeof(void *) == 8 ? 36 : 30))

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

static usp_status grow(usp_contents *contents, usp_error *error) {
    if (contents->reserved >= MOST_KEPT)
        return usp_fail(error, USP_ERROR_LIMIT,
                        "it holds more than %" PRIu64 " GiB; save it as a plain file first",
                        MOST_KEPT >> 30);
    size_t size = contents->bytes.size;
    size_t reserved = contents->reserved ? 2 * contents->reserved : (size_t)64 * CHUNK;
    uint8_t *larger = usp_pages_alloc(reserved);
    if (!larger)
        return usp_fail_no_memory(error);
    copy_sparsely(larger, contents->bytes);
    usp_contents_free(contents);
    *contents = (usp_contents){{larger, size}, reserved};
    return USP_OK;
}

usp_status usp_input_keep(usp_input *input, usp_contents *contents, usp_error *error) {
    uint64_t resident = 0;
    for (usp_span chunk; (chunk = usp_input_take(input, CHUNK)).size;) {
        usp_status status = usp_input_check_growth(input, resident, error);
        if (status == USP_OK && chunk.size > contents->reserved - contents->bytes.size)
            status = grow(contents, error);
        if (status != USP_OK)
            return status;
        resident += copy_sparsely((uint8_t *)contents->bytes.data + contents->bytes.size, chunk);
        contents->bytes.size += chunk.size;
    }
    return USP_OK;
}

void usp_contents_free(usp_contents *contents) {
    usp_pages_free((void *)contents->bytes.data, contents->reserved);
    *contents = (usp_contents){0};
}

usp_status usp_input_spool(usp_input *input, usp_input *copy, usp_error *error) {
    static const char subject[] = "it cannot be copied to the folder for temporary files";
    *copy = (usp_input){.stream = usp_stream_temporary()};
    if (!copy->stream)
        return usp_fail_errno(error, errno, subject);
    for (usp_span chunk; (chunk = usp_input_take(input, CHUNK)).size;) {
        usp_status status = usp_input_check_growth(input, copy->size += chunk.size, error);
        if (status != USP_OK)
            return status;
        if (fwrite(chunk.data, chunk.size, 1, copy->stream) != 1)
            return usp_fail_errno(error, errno, subject);
    }
    if (fflush(copy->stream) != 0 || !usp_stream_seek(copy->stream, 0) ||
        !usp_stream_stamp(copy->stream, &copy->stamp))
        return usp_fail_errno(error, errno, subject);
    return USP_OK;
}

/* Web pages and mail programs keep runs of blanks by making them non-breaking. */
static void make_plain(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (from[0] == '\xc2' && from[1] == '\xa0') {
            *to++ = ' ';
            from++;
        } else if (*from != '\r') {
            *to++ = *from;
        } else if (from[1] != '\r' && from[1] != '\n') {
            *to++ = '\n';
        }
    }
    *to = 0;
}

char *usp_decode_text(usp_span bytes) {
    size_t mark;
    usp_encoding encoding = usp_encoding_of(bytes, &mark);
    bytes = usp_span_from(bytes, mark);
    size_t length = usp_to_utf8(encoding, bytes, NULL);
    char *text = usp_alloc(length + 1, 1);
    if (!text)
        return NULL;
    usp_to_utf8(encoding, bytes, text);
    /* A log can have runs of zeros where its writer crashed. */
    for (char *zero = text; (zero = memchr(zero, 0, length - (size_t)(zero - text)));)
        *zero = '\n';
    make_plain(text);
    return text;
}

usp_status usp_input_keep_text(usp_input *input, char **text, usp_error *error) {
    enum { TELLING_START = 64 };
    usp_span bytes = usp_input_peek(input, TELLING_START);
    size_t mark;
    bool is_text = usp_encoding_of(bytes, &mark) != USP_UTF8 || !bytes.size ||
                   !memchr(bytes.data, 0, bytes.size);
    *text = NULL;
    for (size_t size = CHUNK; is_text && (bytes = usp_input_peek(input, size)).size == size;
         size += CHUNK) {
        usp_status status = usp_input_check_growth(input, size, error);
        if (status != USP_OK)
            return status;
        if (size == MOST_TEXT)
            return usp_fail(
                error, USP_ERROR_LIMIT,
                "it is no binary file of a known kind, and has 256 MiB of text or more");
    }
    bytes = usp_input_take(input, is_text ? bytes.size : 0);
    *text = usp_decode_text(bytes);
    return *text ? USP_OK : usp_fail_no_memory(error);
}
