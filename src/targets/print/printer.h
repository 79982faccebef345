/* Writing lines to a file descriptor. All of it is async-signal-safe. */
#ifndef USP_TARGETS_PRINT_PRINTER_H
#define USP_TARGETS_PRINT_PRINTER_H

#include "base/compiler.h"

typedef struct usp_printer {
    int fd;
    uint32_t patience_seconds; /* For a pipe that nobody reads; 0 waits for ever. */
    bool has_failed;
    size_t used;
    char
        line[512]; /* A line goes out in one piece if it fits, so that others do not cut into it. */
} usp_printer;

/* For text of our own. A line feed at its end sends the line. */
void usp_print(usp_printer *out, const char *text);

/* For text from the program's files. */
void usp_print_escaped(usp_printer *out, const char *text);

void usp_print_decimal(usp_printer *out, uint64_t number);
void usp_print_hex(usp_printer *out, uint64_t number);

/* Each host has one. False unless all was written. */
bool usp_host_write(const usp_printer *out, const char *bytes, size_t size);

#endif
