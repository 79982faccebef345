#include "json.h"

#include "output.h"

#include <inttypes.h>

static unsigned depth;
static bool needs_comma;

static void start_value(const char *key) {
    if (needs_comma)
        putchar(',');
    needs_comma = true;
    if (key) {
        putchar('"');
        write_json_text(key);
        (void)fputs("\":", stdout);
    }
}

void json_open(const char *key, char bracket) {
    start_value(key);
    putchar(bracket);
    needs_comma = false;
    depth++;
}

void json_close(char bracket) {
    putchar(bracket);
    needs_comma = --depth > 0;
    if (!depth)
        putchar('\n');
}

void json_string(const char *key, const char *text) {
    if (text && *text)
        json_any_string(key, text);
}

void json_any_string(const char *key, const char *text) {
    start_value(key);
    putchar('"');
    write_json_text(text);
    putchar('"');
}

void json_hex(const char *key, uint64_t number) {
    start_value(key);
    printf("\"0x%" PRIx64 "\"", number);
}

void json_number(const char *key, uint64_t number) {
    start_value(key);
    printf("%" PRIu64, number);
}

void json_signed(const char *key, int64_t number) {
    start_value(key);
    printf("%" PRId64, number);
}

void json_bool(const char *key, bool value) {
    start_value(key);
    (void)fputs(value ? "true" : "false", stdout);
}
