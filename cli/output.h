/* Writing text that may come from a target, so that it stays text in JSON and on terminals. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "command.h"

#include <stdio.h>

/* Prepares the standard streams, and returns the arguments as UTF-8. One for each host. */
char **start_console(int count, char **words);
bool is_terminal(FILE *stream);

typedef enum path_kind { PATH_ABSENT, PATH_FOLDER, PATH_WRITABLE_FILE, PATH_OTHER } path_kind;
path_kind kind_of_path(const char *path);

/* --format and --color. */
extern const option output_options[];
bool wants_json(void);

/* Writes control characters and invalid UTF-8 as escapes. */
void write_text(FILE *stream, const char *text);

/* "unspool: message" on standard error. */
void report_error(const char *message);

typedef enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_NAME,
    STYLE_PLACE,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_DOUBTFUL,
    STYLE_BAD
} style;

/* These write to standard output, in colour if that is wanted. */
void set_style(style next);
void print_styled(style look, const char *text);

/* A JSON writer for standard output, which places the commas. A NULL key is for an element of an
 * array or a top-level value; the line ends when the top-level value does. */
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_string(const char *key, const char *text); /* Left out if NULL or empty. */
void json_hex(const char *key, uint64_t number);
void json_number(const char *key, uint64_t number);
void json_bool(const char *key, bool value);

#endif
