/* Windows' text, as UTF-8. Not every host has iconv, and it stops at the lone surrogates that
 * Windows allows in names. */
#ifndef USP_BASE_UTF16_H
#define USP_BASE_UTF16_H

#include "base/arena.h"
#include "base/bytes.h"

typedef enum usp_encoding { USP_UTF8, USP_UTF16, USP_UTF16_BIG_ENDIAN } usp_encoding;

/* What a byte-order mark says, or else UTF-8. `*mark` is its size. */
usp_encoding usp_encoding_of(usp_span start, size_t *mark);

/* Returns the length, and writes no terminator. With a NULL `text` it only measures. */
size_t usp_to_utf8(usp_encoding encoding, usp_span bytes, char *text);

/* A terminated copy of little-endian units, or NULL if there is no memory. */
char *usp_arena_utf16(usp_arena *arena, usp_span units);

/* The units before the next zero, which is passed, or before the end. */
usp_span usp_read_utf16(usp_reader *reader);

#endif
