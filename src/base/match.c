#include "base/match.h"

static bool is_blank(char letter) {
    return letter == ' ' || letter == '\t';
}

char *usp_next_line(char **rest) {
    char *line = *rest, *end = line + strcspn(line, "\n");
    if (!*line)
        return NULL;
    *rest = end + (*end != 0);
    while (end > line && is_blank(end[-1]))
        end--;
    *end = 0;
    return line;
}

bool usp_match_blanks(const char **at) {
    const char *start = *at;
    while (is_blank(**at))
        ++*at;
    return *at != start;
}

bool usp_match(const char **at, const char *literal) {
    size_t length = strlen(literal);
    if (strncmp(*at, literal, length) != 0)
        return false;
    *at += length;
    return true;
}

static bool match_digits(const char **at, unsigned base, uint64_t *number) {
    const char *next = *at;
    uint64_t value = 0;
    for (;; next++) {
        unsigned decimal = (unsigned)(*next - '0'), letter = (unsigned)((*next | 0x20) - 'a');
        unsigned digit = decimal < 10 ? decimal : letter < 6 ? 10 + letter : base;
        if (digit >= base)
            break;
        if (value > (UINT64_MAX - digit) / base)
            return false;
        value = value * base + digit;
    }
    if (next == *at)
        return false;
    *at = next;
    *number = value;
    return true;
}

bool usp_match_decimal(const char **at, uint64_t *number) {
    return match_digits(at, 10, number);
}

bool usp_match_hex(const char **at, uint64_t *number) {
    return match_digits(at, 16, number);
}

bool usp_match_0x(const char **at, uint64_t *number) {
    const char *next = *at;
    if (!(usp_match(&next, "0x") || usp_match(&next, "0X")) || !usp_match_hex(&next, number))
        return false;
    *at = next;
    return true;
}

const char *usp_find_last(const char *start, const char *end, const char *literal) {
    size_t length = strlen(literal);
    for (size_t left = (size_t)(end - start); left >= length; left--)
        if (memcmp(start + left - length, literal, length) == 0)
            return start + left - length;
    return NULL;
}

usp_span usp_trimmed(const char *start, const char *end) {
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    return (usp_span){(const uint8_t *)start, start < end ? (size_t)(end - start) : 0};
}

bool usp_span_contains(usp_span span, const char *literal) {
    const char *start = (const char *)span.data;
    return span.size && usp_find_last(start, start + span.size, literal);
}
