#include "output.h"

#include "console.h"

#include <stdlib.h>
#include <string.h>

static const char *format = "text", *color = "auto";

#define COLOR_OPTION \
    { \
        "--color", OPTION_CHOICE, (void *)&color, "auto|always|never", \
            "auto colours a terminal, unless NO_COLOR is set" \
    }

const option output_options[] = {
    {"--format", OPTION_CHOICE, (void *)&format, "text|json", "json prints one object a line"},
    COLOR_OPTION,
    {0},
};

const option dump_output_options[] = {
    {"--format", OPTION_CHOICE, (void *)&format, "text|json|breakpad",
     "json prints one object a line; breakpad is as minidump_stackwalk -m"},
    COLOR_OPTION,
    {0},
};

bool wants_breakpad(void) {
    return strcmp(format, "breakpad") == 0;
}

bool wants_json(void) {
    return strcmp(format, "json") == 0;
}

static void write_piece(void *stream, const char *text, size_t size) {
    (void)fwrite(text, 1, size, stream);
}

void write_text(FILE *stream, const char *text) {
    usp_escape(text, USP_ESCAPE_TERMINAL, write_piece, stream);
}

void print_line_of_text(const char *text) {
    char *copy = strchr(text, '\t') ? malloc(strlen(text) + 1) : NULL;
    for (const char *tab; copy && (tab = strchr(text, '\t')); text = tab + 1) {
        memcpy(copy, text, (size_t)(tab - text));
        copy[tab - text] = '\0';
        write_text(stdout, copy);
        putchar('\t');
    }
    write_text(stdout, text);
    free(copy);
}

void write_json_text(const char *text) {
    usp_escape(text, USP_ESCAPE_JSON, write_piece, stdout);
}

void report_error(const char *message) {
    (void)fflush(stdout);
    (void)fputs("unspool: ", stderr);
    write_text(stderr, message);
    (void)fputc('\n', stderr);
}

static bool wants_color(void) {
    if (strcmp(color, "auto") == 0) {
        const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
        bool is_refused = (refusal && *refusal) || (terminal && strcmp(terminal, "dumb") == 0);
        color = !is_refused && is_terminal(stdout) ? "always" : "never";
    }
    return strcmp(color, "always") == 0;
}

void set_style(style next) {
    static const char *const codes[] = {
        [STYLE_PLAIN] = "0", [STYLE_HEADING] = "1", [STYLE_NAME] = "1;36",   [STYLE_PLACE] = "34",
        [STYLE_FAINT] = "2", [STYLE_GOOD] = "32",   [STYLE_DOUBTFUL] = "33", [STYLE_BAD] = "1;31",
    };
    if (wants_color())
        printf("\033[%sm", codes[next]);
}

void print_styled(style look, const char *text) {
    set_style(look);
    write_text(stdout, text);
    set_style(STYLE_PLAIN);
}
