/* Building and comparing strings, without allocating. */
#ifndef USP_BASE_TEXT_H
#define USP_BASE_TEXT_H

#include "base/bytes.h"

/* Appends to a fixed buffer. `length` counts what did not fit too, as snprintf does. */
typedef struct usp_text {
    char *buffer;
    size_t capacity;
    size_t length;
} usp_text;

usp_text usp_text_in(char *buffer, size_t capacity);
void usp_text_add(usp_text *text, const char *format, ...) USP_PRINTF(2, 3);
void usp_text_add_hex(usp_text *text, usp_span bytes, bool upper_case);

/* Reads pairs of hex digits while there are any and room for them. Returns how many. */
size_t usp_parse_hex(const char *text, uint8_t *bytes, size_t capacity);

/* Ignores the case of ASCII letters, whatever the locale. */
bool usp_equal_ignoring_case(const char *a, const char *b);

/* What follows the last slash or backslash: a target's paths need not be in the host's style. */
const char *usp_path_name(const char *path);

#endif
