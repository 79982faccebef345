/* Bytes being put together. It fails once, so a writer writes straight through and checks last. */
#ifndef USP_PROFILE_BUFFER_H
#define USP_PROFILE_BUFFER_H

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdio.h>
#include <unspool/profile.h>

/* Zero is empty and keeps all it gets. With `write`, bytes are passed on as they pile up. */
typedef struct usp_buffer {
    usp_write_fn write;
    void *context;
    USP_VECTOR(uint8_t) bytes;
    usp_status status;
} usp_buffer;

void usp_put(usp_buffer *buffer, const void *bytes, size_t size);
void usp_put_text(usp_buffer *buffer, const char *text);
void usp_put_decimal(usp_buffer *buffer, uint64_t number);
void usp_put_uleb(usp_buffer *buffer, uint64_t number);

/* Valid UTF-8 without control characters: anything else becomes U+FFFD. */
void usp_put_clean(usp_buffer *buffer, const char *text);

/* A JSON string that is safe inside an HTML script element too. */
void usp_put_json(usp_buffer *buffer, const char *text);

/* Passes on what is held, and returns the status. */
usp_status usp_buffer_flush(usp_buffer *buffer);

typedef struct usp_output {
    FILE *stream;
    int problem; /* An errno value, once writing has failed. */
} usp_output;

/* A usp_write_fn whose context is a usp_output. */
usp_status usp_output_write(void *output, const void *bytes, size_t size);

/* Closes the stream, and returns `problem`. */
int usp_output_close(usp_output *output);

#endif
