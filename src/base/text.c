#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

usp_text usp_text_in(char *buffer, size_t capacity) {
    if (capacity)
        buffer[0] = 0;
    return (usp_text){buffer, capacity, 0};
}

void usp_text_add(usp_text *text, const char *format, ...) {
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
    if (added > 0)
        text->length += (size_t)added;
}

void usp_text_add_hex(usp_text *text, usp_span bytes, bool upper_case) {
    const char *digits = upper_case ? "0123456789ABCDEF" : "0123456789abcdef";
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    if (room) {
        char *end = text->buffer + text->length;
        for (size_t i = 0, count = usp_clamp(2 * bytes.size, room - 1); i < count; i++)
            *end++ = digits[(bytes.data[i / 2] >> (i % 2 ? 0 : 4)) & 15];
        *end = 0;
    }
    text->length += 2 * bytes.size;
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* 16 or more for anything else. */
static unsigned hex_digit(char letter) {
    if (letter >= '0' && letter <= '9')
        return (unsigned)(letter - '0');
    return lower(letter) >= 'a' ? (unsigned)(lower(letter) - 'a' + 10) : 16;
}

size_t usp_parse_hex(const char *text, uint8_t *bytes, size_t capacity) {
    size_t count = 0;
    for (; count < capacity && hex_digit(text[0]) < 16 && hex_digit(text[1]) < 16; text += 2)
        bytes[count++] = (uint8_t)(hex_digit(text[0]) << 4 | hex_digit(text[1]));
    return count;
}

bool usp_equal_ignoring_case(const char *a, const char *b) {
    for (; lower(*a) == lower(*b); a++, b++)
        if (!*a)
            return true;
    return false;
}

const char *usp_path_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/' || *path == '\\')
            name = path + 1;
    return name;
}
