/* Taking terminated text apart. A function that takes `at` moves it past what it has matched, and
 * leaves it alone when it returns false. None depends on the locale. */
#ifndef USP_BASE_MATCH_H
#define USP_BASE_MATCH_H

#include "base/bytes.h"

/* Terminates the next line of `*rest` in place, without its trailing blanks. NULL at the end. */
char *usp_next_line(char **rest);

/* One or more spaces or tabs. */
bool usp_match_blanks(const char **at);
bool usp_match(const char **at, const char *literal);

/* These fail for a number of more than 64 bits. */
bool usp_match_decimal(const char **at, uint64_t *number);
bool usp_match_hex(const char **at, uint64_t *number); /* Digits alone. */
bool usp_match_0x(const char **at, uint64_t *number);

/* Where the last `literal` before `end` begins, or NULL. */
const char *usp_find_last(const char *start, const char *end, const char *literal);

/* The text from `start` to `end`, without blanks at either. */
usp_span usp_trimmed(const char *start, const char *end);

/* Whether `literal` is anywhere in bytes that need not be terminated. */
bool usp_span_contains(usp_span span, const char *literal);

#endif
