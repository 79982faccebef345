/* What a log or a mail has put before each line of a report. */
#include "base/match.h"
#include "formats/apple/report.h"

#define DIGITS "0123456789"

enum { LONGEST_MARGIN = 256 };

/* Times and ids change from line to line, and their padding with them. Only as many final blanks
 * are taken as the margin has, since indentation counts. Returns `line` if it has no such margin.
 */
static const char *after(const char *margin, const char *line) {
    const char *at = line;
    while (margin[strspn(margin, " \t")]) {
        usp_match_blanks(&margin);
        usp_match_blanks(&at);
        size_t digits = strspn(margin, DIGITS), found = strspn(at, DIGITS);
        if (digits ? !found : *at != *margin)
            return line;
        margin += digits ? digits : 1;
        at += digits ? found : 1;
    }
    return at + usp_clamp(strspn(at, " \t"), strlen(margin));
}

/* It is what precedes a line that every such report has, and the next line too. */
static bool find_margin(const char *text, char margin[LONGEST_MARGIN]) {
    static const char *const marks[] = {
        "Exception Type:", "Call graph:", "Report Version:", "\"bug_type\"", "\"usedImages\""};
    for (size_t i = 0; i < USP_COUNT(marks); i++) {
        const char *end = strstr(text, marks[i]), *next = end ? strchr(end, '\n') : NULL;
        if (!next)
            continue;
        const char *start = usp_find_last(text, end, "\n");
        start = start ? start + 1 : text;
        size_t length = usp_clamp((size_t)(end - start), strcspn(start, "{"));
        if (length >= LONGEST_MARGIN)
            continue;
        memcpy(margin, start, length);
        margin[length] = 0;
        if (!margin[strspn(margin, " \t")])
            return false;
        if (after(margin, next + 1) != next + 1)
            return true;
    }
    return false;
}

void usp_apple_remove_margin(char *text) {
    char margin[LONGEST_MARGIN], *to = text;
    if (!find_margin(text, margin))
        return;
    for (const char *from = text; *from;) {
        from = after(margin, from);
        size_t length = strcspn(from, "\n");
        length += from[length] != 0;
        memmove(to, from, length);
        to += length;
        from += length;
    }
    *to = 0;
}
