#include "targets/print/printer.h"

#include <string.h>
#include <unspool/escape.h>

static void send_line(usp_printer *out) {
    out->has_failed = out->has_failed || !usp_host_write(out, out->line, out->used);
    out->used = 0;
}

static void append(void *context, const char *text, size_t size) {
    usp_printer *out = context;
    for (size_t i = 0; i < size; i++) {
        out->line[out->used++] = text[i];
        if (out->used == sizeof out->line || text[i] == '\n')
            send_line(out);
    }
}

void usp_print(usp_printer *out, const char *text) {
    append(out, text, strlen(text));
}

void usp_print_escaped(usp_printer *out, const char *text) {
    usp_escape(text, USP_ESCAPE_TERMINAL, append, out);
}

static void print_digits(usp_printer *out, uint64_t number, unsigned base) {
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = "0123456789abcdef"[number % base];
    while (number /= base);
    append(out, digits + first, sizeof digits - first);
}

void usp_print_decimal(usp_printer *out, uint64_t number) {
    print_digits(out, number, 10);
}

void usp_print_hex(usp_printer *out, uint64_t number) {
    usp_print(out, "0x");
    print_digits(out, number, 16);
}
