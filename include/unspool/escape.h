/* Showing text that comes from a target, such as a name or a path, which may hold any bytes. */
#ifndef UNSPOOL_ESCAPE_H
#define UNSPOOL_ESCAPE_H

#include <unspool/export.h>

/* What becomes of invalid UTF-8, of control characters, and of those that break or reorder lines.
 */
typedef uint32_t usp_escape_style;
enum {
    USP_ESCAPE_TERMINAL = 0, /* \x1b for a byte, \u202e for a longer character. */
    USP_ESCAPE_REPLACE = 1,  /* U+FFFD for each. */
    USP_ESCAPE_JSON = 2,     /* The inside of a JSON string. */
    USP_ESCAPE_SCRIPT = 3    /* The same, and safe in an HTML script element. */
};

/* `text` is not terminated, and is valid during the call. */
typedef void (*usp_text_fn)(void *context, const char *text, size_t size);

/* Gives `write` the escaped text, in pieces. Async-signal-safe if `write` is. */
USP_API void usp_escape(const char *text, usp_escape_style style, usp_text_fn write, void *context);

#endif
