#include "output.h"

#include "console.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *format = "text", *color = "auto";

const option output_options[] = {
    {"--format", OPTION_CHOICE, (void *)&format, "text|json", "json prints one object a line"},
    {"--color", OPTION_CHOICE, (void *)&color, "auto|always|never",
     "auto colours a terminal, unless NO_COLOR is set"},
    {0},
};

bool wants_json(void) {
    return strcmp(format, "json") == 0;
}

/* The length of the valid UTF-8 sequence at `text`, or 0. */
static size_t decode(const char *text, uint32_t *point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *point &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point >= least[length] && *point <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Also what breaks lines or reorders them. */
static bool is_control(uint32_t point) {
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static void write_escaped(FILE *stream, const char *text, bool is_json) {
    const char *plain = text;
    while (*text) {
        uint32_t point;
        size_t length = decode(text, &point);
        bool is_quoted = is_json && (*text == '"' || *text == '\\');
        if (length && !is_control(point) && !is_quoted) {
            text += length;
            continue;
        }
        (void)fwrite(plain, 1, (size_t)(text - plain), stream);
        if (is_quoted)
            (void)fprintf(stream, "\\%c", *text);
        else if (is_json || length > 1)
            (void)fprintf(stream, "\\u%04" PRIx32, length ? point : 0xfffd);
        else
            (void)fprintf(stream, "\\x%02x", (uint8_t)*text);
        text += length ? length : 1;
        plain = text;
    }
    (void)fwrite(plain, 1, (size_t)(text - plain), stream);
}

void write_text(FILE *stream, const char *text) {
    write_escaped(stream, text, false);
}

void write_json_text(const char *text) {
    write_escaped(stdout, text, true);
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
