#include "base/compiler.h"

#include <unspool/escape.h>

enum { REPLACEMENT_CHARACTER = 0xfffd };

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

static bool is_syntax(uint32_t point, usp_escape_style style) {
    return (style >= USP_ESCAPE_JSON && (point == '"' || point == '\\')) ||
           (style == USP_ESCAPE_SCRIPT && point == '<');
}

static void write_number(char letter, uint32_t number, size_t digits, usp_text_fn write,
                         void *context) {
    char text[6] = {'\\', letter};
    for (size_t i = digits; i-- > 0; number >>= 4)
        text[2 + i] = "0123456789abcdef"[number & 15];
    write(context, text, 2 + digits);
}

void usp_escape(const char *text, usp_escape_style style, usp_text_fn write, void *context) {
    while (*text) {
        const char *plain = text;
        uint32_t point;
        size_t length;
        while ((length = decode(text, &point)) && !is_control(point) && !is_syntax(point, style))
            text += length;
        if (text > plain)
            write(context, plain, (size_t)(text - plain));
        if (!*text)
            return;
        if (style == USP_ESCAPE_REPLACE)
            write(context, "\xef\xbf\xbd", 3);
        else if (style == USP_ESCAPE_TERMINAL && length <= 1)
            write_number('x', (uint8_t)*text, 2, write, context);
        else if (*text == '"' || *text == '\\')
            write(context, (const char[]){'\\', *text}, 2);
        else
            write_number('u', length ? point : REPLACEMENT_CHARACTER, 4, write, context);
        text += length ? length : 1;
    }
}
