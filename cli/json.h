/* A JSON writer for standard output, which places the commas. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>

/* A NULL key is for an element of an array or a top-level value. The line ends when the top-level
 * value does. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_string(const char *key, const char *text); /* Left out if NULL or empty. */
void json_any_string(const char *key, const char *text);
void json_hex(const char *key, uint64_t number);
void json_number(const char *key, uint64_t number);
void json_signed(const char *key, int64_t number);
void json_bool(const char *key, bool value);

#endif
