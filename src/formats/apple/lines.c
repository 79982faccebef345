#include "formats/apple/lines.h"

#include "base/match.h"
#include "base/text.h"

/* A frame's description is taken apart from its end, since a function's name can hold anything. */
typedef struct {
    const char *start, *end;
} phrase;

static phrase trimmed(const char *start, const char *end) {
    usp_span span = usp_trimmed(start, end);
    return (phrase){(const char *)span.data, (const char *)span.data + span.size};
}

static const char *keep(usp_apple_report *report, phrase text) {
    return usp_apple_keep(report, usp_trimmed(text.start, text.end));
}

/* " + 12", " + 0x3eb0", or for a leaf with many addresses " + 0,15,...". */
static bool take_offset(phrase *text, uint64_t *offset) {
    const char *plus = usp_find_last(text->start, text->end, " + "), *at = plus ? plus + 3 : NULL;
    if (!plus || !(usp_match_0x(&at, offset) || usp_match_decimal(&at, offset)) ||
        (at != text->end && *at != ','))
        return false;
    *text = trimmed(text->start, plus);
    return true;
}

/* The inside of final parentheses that follow a blank, which a function's own do not. */
static bool take_remark(phrase *text, phrase *remark) {
    if (text->end == text->start || text->end[-1] != ')')
        return false;
    const char *open = text->end - 1;
    for (size_t depth = 1; depth && open > text->start;) {
        open--;
        depth += (size_t)(*open == ')') - (size_t)(*open == '(');
    }
    if (*open != '(' || open == text->start || open[-1] != ' ')
        return false;
    *remark = (phrase){open + 1, text->end - 1};
    *text = trimmed(text->start, open);
    return true;
}

/* "main.m:21", or "main.m:21,5" with a column. */
static bool read_position(usp_apple_report *report, phrase text, usp_apple_frame *frame) {
    const char *colon = usp_find_last(text.start, text.end, ":"), *at = colon ? colon + 1 : NULL;
    uint64_t line;
    if (!colon || !usp_match_decimal(&at, &line) || (at != text.end && *at != ','))
        return false;
    frame->file = keep(report, (phrase){text.start, colon});
    frame->line = (uint32_t)line;
    return true;
}

/* "in App", "main.m:21", or spindump's "App + 1234" and "main.m:21 in App + 1234". */
static bool read_remark(usp_apple_report *report, phrase remark, usp_apple_frame *frame) {
    uint64_t offset;
    bool has_offset = take_offset(&remark, &offset);
    if (has_offset && offset <= frame->pc)
        frame->base = frame->pc - offset;
    const char *in = usp_find_last(remark.start, remark.end, " in ");
    if (in && read_position(report, (phrase){remark.start, in}, frame))
        remark.start = in + 1;
    if (!usp_match(&remark.start, "in ") && !has_offset)
        return read_position(report, remark, frame);
    frame->image_name = keep(report, remark);
    return true;
}

static void read_description(usp_apple_report *report, phrase text, usp_apple_frame *frame) {
    enum { MOST_PARTS = 4 };
    uint64_t offset = 0, base;
    for (unsigned i = 0; i < MOST_PARTS; i++) {
        phrase rest = text, remark;
        const char *load = usp_find_last(text.start, text.end, " load address 0x");
        const char *at = load ? load + strlen(" load address ") : NULL;
        if (load && usp_match_0x(&at, &frame->base))
            text = trimmed(text.start, load);
        else if (take_remark(&rest, &remark) && read_remark(report, remark, frame))
            text = rest;
        else if (!take_offset(&text, &offset))
            break;
    }
    /* Without a symbol, the offset is from the image, which is given by its base or its name. */
    const char *at = text.start, *name = frame->image_name ? frame->image_name : "";
    if (usp_match_0x(&at, &base)) {
        if (base + offset == frame->pc)
            frame->base = base;
    } else if (*name && usp_match(&at, name) && at == text.end) {
        frame->base = offset && offset <= frame->pc ? frame->pc - offset : frame->base;
    } else if (!usp_match(&at, "???")) {
        frame->function = keep(report, text);
    }
}

/* 1   My App   0x10e311e80 main + 16 (main.m:28) */
bool usp_apple_crash_frame(usp_apple_report *report, const char *line, usp_apple_frame *frame) {
    uint64_t number;
    *frame = (usp_apple_frame){0};
    if (!usp_match_decimal(&line, &number) || !usp_match_blanks(&line))
        return false;
    for (const char *address = line; (address = strstr(address, "0x")); address++) {
        const char *at = address;
        if (!strchr(" \t", address[-1]) || !usp_match_0x(&at, &frame->pc) || !usp_match_blanks(&at))
            continue;
        /* Such a line repeats the address of the physical frame below it. */
        if (strstr(at, " [inlined]"))
            return false;
        frame->image_name = keep(report, (phrase){line, address});
        read_description(report, trimmed(at, at + strlen(at)), frame);
        return true;
    }
    return false;
}

/* 2449 start  (in dyld) + 462  [0x1077c151e]
 * 100  start + 462 (dyld + 21790) [0x1077c151e] 1-100
 * 12 main  (in App) + 30  [0x103c0deb0]  main.m:30 */
bool usp_apple_tree_frame(usp_apple_report *report, const char *line, usp_apple_frame *frame) {
    *frame = (usp_apple_frame){0};
    const char *end = line + strlen(line), *address = usp_find_last(line, end, " [0x");
    const char *at = address ? address + 2 : NULL;
    if (!address || !usp_match_decimal(&line, &frame->count) || !usp_match_blanks(&line) ||
        line > address || !usp_match_0x(&at, &frame->pc) || !(at = strchr(at, ']')))
        return false;
    read_description(report, trimmed(line, address), frame);
    if (!frame->file)
        read_position(report, trimmed(at + 1, end), frame);
    return true;
}

/* 0x10e30e000 - 0x10e311fff +com.example.app (1.0 - 7) <01d2a9d5-...> /Applications/App
 * 0x104331000 - ???  App arm64  <f9f285010f9e...> /private/var/App */
bool usp_apple_image_line(usp_apple_report *report, const char *line, usp_apple_image *image) {
    uint64_t last = 0;
    *image = (usp_apple_image){0};
    usp_match(&line, "*");
    if (!usp_match_0x(&line, &image->base) || !usp_match_blanks(&line) || !usp_match(&line, "-"))
        return false;
    usp_match_blanks(&line);
    if (!usp_match_0x(&line, &last) && !usp_match(&line, "???"))
        return false;
    const char *open = strchr(line, '<'), *at = open ? open + 1 : NULL;
    if (!open || !usp_apple_match_uuid(&at, image->uuid) || !usp_match(&at, ">") || !image->base)
        return false;
    image->size = last > image->base ? last - image->base + 1 : 0;
    phrase title = trimmed(line, open), version;
    if (take_remark(&title, &version) && *version.start != '*')
        image->version = keep(report, version);
    usp_match(&title.start, "+");
    image->path = keep(report, (phrase){at, at + strlen(at)});
    image->name = image->path ? usp_path_name(image->path) : keep(report, title);
    return true;
}
