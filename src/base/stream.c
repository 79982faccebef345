#include "base/stream.h"

#include "base/os.h"

#include <errno.h>

enum { CHUNK = 128 << 10 };

static usp_status adopt(usp_input *input, FILE *stream, const char *path, usp_error *error) {
    *input = (usp_input){.stream = stream};
    if (!stream)
        return usp_fail_errno(error, errno, path);
    if (stream != stdin && usp_stream_stamp(stream, &input->stamp))
        input->size = input->stamp.size;
    return USP_OK;
}

usp_status usp_input_open(usp_input *input, const char *path, usp_error *error) {
    return adopt(input, strcmp(path, "-") ? usp_stream_open(path, false) : usp_standard_input(),
                 path, error);
}

usp_status usp_input_open_promptly(usp_input *input, const char *path, usp_error *error) {
    return adopt(input, strcmp(path, "-") ? usp_stream_open_promptly(path) : usp_standard_input(),
                 path, error);
}

usp_status usp_input_open_regular(usp_input *input, const char *path, usp_error *error) {
    usp_file_identity identity;
    *input = (usp_input){0};
    usp_status status = usp_file_identify(path, &identity, error);
    return status == USP_OK ? usp_input_open(input, path, error) : status;
}

static void close_filter(usp_input *input) {
    if (input->filter)
        input->filter->close(input);
    input->filter = NULL;
}

void usp_input_close(usp_input *input) {
    close_filter(input);
    if (input->stream && input->stream != stdin)
        (void)fclose(input->stream);
    usp_free(input->window.items);
    *input = (usp_input){0};
}

usp_status usp_input_finish(usp_input *input, usp_status status, const char *name,
                            usp_error *error) {
    close_filter(input);
    int problem = input->problem;
    bool has_changed = input->has_changed;
    usp_input_close(input);
    if (has_changed)
        return usp_fail_changed(error, name);
    return problem ? usp_fail_errno(error, problem, name) : status;
}

static void set_landmark(usp_landmark *mark, uint64_t offset, usp_span bytes) {
    mark->offset = offset;
    mark->size = usp_clamp(bytes.size, sizeof mark->bytes);
    memcpy(mark->bytes, bytes.data, mark->size);
}

static bool is_landmark_there(FILE *stream, const usp_landmark *mark) {
    uint8_t now[sizeof mark->bytes];
    return usp_stream_read_at(stream, mark->offset, now, mark->size) &&
           memcmp(now, mark->bytes, mark->size) == 0;
}

/* An appender moves the time a moment before the size, so a write that adds nothing gets a few
 * more looks before it counts. */
static bool has_at_most_grown(usp_input *input) {
    enum { LOOKS = 64 };
    const usp_file_stamp *before = &input->stamp;
    usp_file_stamp now;
    for (unsigned look = 0; usp_stream_stamp(input->stream, &now); look++) {
        if (now.size == before->size && now.touched_ns == before->touched_ns &&
            now.written_ns == before->written_ns)
            return true;
        if (now.size < before->size || look == LOOKS ||
            !is_landmark_there(input->stream, &input->first) ||
            !is_landmark_there(input->stream, &input->last))
            return false;
        if (now.size > before->size || now.written_ns == before->written_ns) {
            input->stamp = now;
            return true;
        }
        usp_back_off(look);
    }
    return true;
}

/* Whether `bytes`, just read at `offset`, are of the same file as all before them. */
static bool follows_on(usp_input *input, uint64_t offset, usp_span bytes) {
    if (!has_at_most_grown(input))
        return false;
    if (!bytes.size)
        return true;
    if (!input->first.size)
        set_landmark(&input->first, offset, bytes);
    size_t skipped = bytes.size - usp_clamp(bytes.size, sizeof input->last.bytes);
    set_landmark(&input->last, offset + skipped, usp_span_from(bytes, skipped));
    return true;
}

static size_t read_chunk(usp_input *input, uint8_t *buffer) {
    if (input->filter)
        return input->filter->read(input, buffer, CHUNK);
    if (!input->stream) {
        usp_span chunk = usp_span_clip(input->memory, 0, CHUNK);
        input->memory = usp_span_from(input->memory, chunk.size);
        if (chunk.size)
            memcpy(buffer, chunk.data, chunk.size);
        return chunk.size;
    }
    size_t size = fread(buffer, 1, CHUNK, input->stream);
    if (ferror(input->stream))
        input->problem = errno;
    return size;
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
    uint8_t *end = input->window.items + input->window.count;
    size_t size = input->has_changed ? 0 : read_chunk(input, end);
    if (input->size && !input->has_changed)
        input->has_changed =
            !follows_on(input, input->offset + input->window.count, (usp_span){end, size});
    if (input->has_changed)
        return false;
    input->window.count += size;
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

void usp_input_mark(const usp_input *input, uint64_t offset, usp_landmark *mark) {
    mark->size = usp_clamp(offset, sizeof mark->bytes);
    mark->offset = offset - mark->size;
    if (input->has_changed ||
        !usp_stream_read_at(input->stream, mark->offset, mark->bytes, mark->size))
        mark->offset = mark->size = 0;
}

void usp_input_resume(usp_input *input, const usp_landmark *mark) {
    if (is_landmark_there(input->stream, mark))
        usp_input_seek(input, mark->offset + mark->size);
}
