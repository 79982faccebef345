#include "base/stream.h"

#include "base/file.h"

#include <errno.h>

enum { CHUNK = 128 << 10 };

usp_status usp_input_open(usp_input *input, const char *path, usp_error *error) {
    bool is_standard = strcmp(path, "-") == 0;
    *input =
        (usp_input){is_standard ? usp_standard_input() : usp_stream_open(path, false), .size = 0};
    if (!input->stream)
        return usp_fail_errno(error, errno, path);
    usp_file_identity identity;
    if (!is_standard && usp_file_identify(path, &identity, NULL) == USP_OK)
        input->size = identity.size;
    return USP_OK;
}

usp_status usp_input_open_regular(usp_input *input, const char *path, usp_error *error) {
    usp_file_identity identity;
    *input = (usp_input){0};
    usp_status status = usp_file_identify(path, &identity, error);
    return status == USP_OK ? usp_input_open(input, path, error) : status;
}

void usp_input_close(usp_input *input) {
    if (input->stream && input->stream != stdin)
        (void)fclose(input->stream);
    usp_free(input->window.items);
    *input = (usp_input){0};
}

usp_status usp_input_finish(usp_input *input, usp_status status, const char *name,
                            usp_error *error) {
    int problem = input->problem;
    usp_input_close(input);
    return problem ? usp_fail_errno(error, problem, name) : status;
}

/* The window grows only as bytes arrive, so a size from a damaged header allocates nothing. */
static bool read_more(usp_input *input) {
    input->window.count -= input->taken;
    if (input->taken)
        memmove(input->window.items, input->window.items + input->taken, input->window.count);
    input->taken = 0;
    if (!usp_vector_reserve(&input->window, CHUNK)) {
        input->problem = ENOMEM;
        return false;
    }
    size_t size = fread(input->window.items + input->window.count, 1, CHUNK, input->stream);
    input->window.count += size;
    if (ferror(input->stream))
        input->problem = errno;
    return size > 0;
}

usp_span usp_input_peek(usp_input *input, size_t size) {
    while (input->window.count - input->taken < size && read_more(input)) {
    }
    return usp_span_clip((usp_span){input->window.items, input->window.count}, input->taken, size);
}

usp_span usp_input_take(usp_input *input, size_t size) {
    usp_span bytes = usp_input_peek(input, size);
    input->taken += bytes.size;
    input->offset += bytes.size;
    return bytes;
}

char *usp_input_line(usp_input *input) {
    enum { LONGEST_LINE = 16 << 20 };
    for (size_t size = 256; size <= LONGEST_LINE; size *= 4) {
        usp_span bytes = usp_input_peek(input, size);
        uint8_t *end = bytes.size ? memchr(bytes.data, '\n', bytes.size) : NULL;
        if (end) {
            *end = 0;
            return (char *)usp_input_take(input, (size_t)(end - bytes.data) + 1).data;
        }
        if (bytes.size < size)
            break;
    }
    return NULL;
}

bool usp_input_seek(usp_input *input, uint64_t offset) {
    if (input->size && offset != input->offset) {
        input->taken = input->window.count = 0;
        input->offset = offset;
        return usp_stream_seek(input->stream, offset) && offset <= input->size;
    }
    while (input->offset < offset &&
           usp_input_take(input, usp_clamp(offset - input->offset, CHUNK)).size) {
    }
    return input->offset == offset;
}
