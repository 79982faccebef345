/* Writing text that may come from a target, so that it stays text in JSON and on terminals. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "command.h"

#include <stdio.h>

/* --format and --color. */
extern const option output_options[], dump_output_options[];
bool wants_breakpad(void);
bool wants_json(void);

/* Writes control characters and invalid UTF-8 as escapes. */
void write_text(FILE *stream, const char *text);

/* The same on standard output, but tabs stay as they are. */
void print_line_of_text(const char *text);

/* The same for the inside of a JSON string, on standard output. */
void write_json_text(const char *text);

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

#endif
