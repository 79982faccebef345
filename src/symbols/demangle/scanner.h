/* A place in a mangled name. Like usp_reader it fails once, and is then at the end. */
#ifndef USP_SYMBOLS_DEMANGLE_SCANNER_H
#define USP_SYMBOLS_DEMANGLE_SCANNER_H

#include "base/bytes.h"
#include "symbols/demangle/growth.h"

typedef struct usp_scanner {
    const char *at;
    uint64_t size; /* How far the name has grown. */
    unsigned depth;
    bool has_failed;
} usp_scanner;

static inline void usp_scan_fail(usp_scanner *scan) {
    scan->at = "";
    scan->has_failed = true;
}

static inline void usp_scan_grow(usp_scanner *scan, uint64_t size) {
    if (size > USP_MOST_GROWTH - scan->size)
        usp_scan_fail(scan);
    else
        scan->size += size;
}

static inline char usp_scan_next(usp_scanner *scan) {
    char letter = *scan->at++;
    usp_scan_grow(scan, letter ? 1 : UINT64_MAX);
    return letter;
}

/* Takes `text` if it comes next. */
static inline bool usp_scan_take(usp_scanner *scan, const char *text) {
    size_t length = 0;
    while (text[length] && text[length] == scan->at[length])
        length++;
    if (text[length])
        return false;
    scan->at += length;
    usp_scan_grow(scan, length);
    return true;
}

/* Takes and returns the next letter if it is one of these; otherwise 0. */
static inline int usp_scan_any(usp_scanner *scan, const char *letters) {
    return *scan->at && strchr(letters, *scan->at) ? usp_scan_next(scan) : 0;
}

/* For loops: whether a list goes on. Takes its `end`. */
static inline bool usp_scan_until(usp_scanner *scan, const char *end) {
    return !usp_scan_take(scan, end) && !scan->has_failed;
}

/* Begins a part that may nest. If this returns true, the caller counts `depth` down again. */
static inline bool usp_scan_enter(usp_scanner *scan) {
    enum { DEEPEST = 256 };
    if (scan->depth == DEEPEST)
        usp_scan_fail(scan);
    scan->depth += !scan->has_failed;
    return !scan->has_failed;
}

#endif
