/* The forms in which tools print a frame. Each is sought anywhere in the line, because logs put
 * times and tags before it. */
#include "base/alloc.h"
#include "base/match.h"
#include "base/sized.h"
#include "base/text.h"

#include <unspool/pasted.h>

static void copy(char *to, size_t size, const char *start, const char *end) {
    usp_span text = usp_trimmed(start, end);
    usp_text out = usp_text_in(to, size);
    usp_text_add(&out, "%.*s", (int)usp_clamp(text.size, size), start + strspn(start, " \t"));
}

#define COPY(field, start, end) copy(field, sizeof(field), start, end)

static bool is_one_of(char letter, const char *set) {
    return letter && strchr(set, letter);
}

static const char *word_before(const char *line, const char *end) {
    while (end > line && !is_one_of(end[-1], " \t([\"'=<"))
        end--;
    return end;
}

/* WinDbg splits an address: 00007ff6`1bcfa9a3. */
static bool match_address(const char **at, uint64_t *address) {
    if (!usp_match_0x(at, address) && !usp_match_hex(at, address))
        return false;
    const char *low = *at + (**at == '`'), *end = low;
    uint64_t half;
    if (low != *at && !(*address >> 32) && usp_match_hex(&end, &half) && end - low == 8) {
        *address = *address << 32 | half;
        *at = end;
    }
    return true;
}

/* One word, or any name before a slash and an id. */
static bool is_module(const char *start, const char *end) {
    const char *slash = usp_find_last(start, end, "/");
    bool has_id =
        slash && end - slash > 8 && slash + 1 + strspn(slash + 1, "0123456789abcdefABCDEF-") == end;
    return has_id || (start < end && start + strcspn(start, " \t!(") >= end);
}

/* 1a2b, or app.exe+1a2b, and nothing else but the comma of a list. */
static bool read_alone(const char *line, usp_pasted_frame *frame) {
    usp_match_blanks(&line);
    const char *plus = strrchr(line, '+'), *at = plus ? plus + 1 : line;
    uint64_t number;
    bool has_prefix = strncmp(at, "0x", 2) == 0;
    if (!match_address(&at, &number) || at[strspn(at, has_prefix ? " \t,;" : " \t")] ||
        (plus && !is_module(line, plus)))
        return false;
    frame->flags = USP_PASTED_ALONE | (plus ? USP_PASTED_OFFSET : USP_PASTED_ADDRESS);
    *(plus ? &frame->offset : &frame->address) = number;
    COPY(frame->module, line, plus ? plus : line);
    return true;
}

/* #00 pc 000000000004e2ac  /system/lib64/libc.so (abort+164) (BuildId: 5812...)
 * Android has already moved a caller's pc back into the call. */
static bool read_android(const char *line, usp_pasted_frame *frame) {
    const char *at = strstr(line, " pc ");
    if (!at || *word_before(line, at) != '#' || !usp_match(&at, " pc ") ||
        !match_address(&at, &frame->offset) || !usp_match_blanks(&at))
        return false;
    const char *end = strstr(at, " (");
    end = end ? end : at + strlen(at);
    const char *bang = usp_find_last(at, end, "!"); /* base.apk!libapp.so */
    COPY(frame->module, bang ? bang + 1 : at, end);
    frame->flags = USP_PASTED_OFFSET | USP_PASTED_LINKED;
    return true;
}

static bool begins_path(const char *at) {
    return at[strspn(at, ".")] == '/';
}

/* A path can have blanks, so it may begin some words before its last. A log's tag ends that. */
static const char *path_before(const char *line, const char *end) {
    const char *last = word_before(line, end), *start = last;
    while (!begins_path(start) && start - line > 1 && start[-1] == ' ' &&
           !is_one_of(start[-2], ":,] "))
        start = word_before(line, start - 1);
    return last < end && begins_path(start) ? start : last;
}

/* ./app(+0x1a2b) [0x55d0c0de1a2b], ./app(main+0x1b)[0x401a2b] or ./app[0x401a2b] */
static bool read_glibc(const char *line, usp_pasted_frame *frame) {
    const char *end = usp_find_last(line, line + strlen(line), "[0x"), *at = end ? end + 1 : NULL;
    if (!end || !usp_match_0x(&at, &frame->address) || *at != ']')
        return false;
    frame->flags = USP_PASTED_ADDRESS | USP_PASTED_AFTER_CALL;
    end -= end - line >= 2 && end[-1] == ' ' && end[-2] == ')';
    if (end > line && end[-1] == ')') {
        const char *open = usp_find_last(line, end, "(");
        const char *plus = open ? usp_find_last(open, end, "+") : NULL;
        if (!open || open == line || open[-1] == ' ')
            return false;
        if (plus && (at = plus + 1, match_address(&at, &frame->offset))) {
            COPY(frame->symbol, open + 1, plus);
            frame->flags |= USP_PASTED_OFFSET | (plus == open + 1 ? USP_PASTED_LINKED : 0U);
        }
        end = open;
    }
    COPY(frame->module, path_before(line, end), end);
    return *frame->module || end == line + strspn(line, " \t");
}

/* 1   My App   0x10e311e80 0x10e30e000 + 16000 */
static bool read_apple(const char *line, usp_pasted_frame *frame) {
    const char *address = strstr(line, "0x"), *at = address;
    uint64_t number, base;
    if (!at || !usp_match_0x(&at, &frame->address) || !usp_match_blanks(&at) ||
        !usp_match_0x(&at, &base) || !usp_match(&at, " + ") ||
        !usp_match_decimal(&at, &frame->offset) || base + frame->offset != frame->address)
        return false;
    line += strspn(line, " \t>");
    if (!usp_match_decimal(&line, &number) || line > address)
        return false;
    COPY(frame->module, line, address);
    frame->flags = USP_PASTED_ADDRESS | USP_PASTED_OFFSET | (number ? USP_PASTED_AFTER_CALL : 0U);
    return true;
}

/* 12 ???  (in My App)  load address 0x103c0a000 + 0x3eb0  [0x103c0deb0] */
static bool read_sample(const char *line, usp_pasted_frame *frame) {
    const char *load = strstr(line, " load address 0x"), *at = load;
    const char *open = load ? usp_find_last(line, load, "(in ") : NULL;
    const char *close = open ? usp_find_last(open, load, ")") : NULL;
    uint64_t base;
    if (!close || !usp_match(&at, " load address ") || !usp_match_0x(&at, &base) ||
        !usp_match(&at, " + ") || !usp_match_0x(&at, &frame->offset))
        return false;
    COPY(frame->module, open + strlen("(in "), close);
    frame->address = base + frame->offset;
    frame->flags = USP_PASTED_ADDRESS | USP_PASTED_OFFSET;
    return true;
}

/* segfault at 0 ip 000055d0c0de1183 sp 00007ffc4d1e0a10 error 4 in app[55d0c0de1000+1000]
 * Other traps have "ip:", and later kernels write app[1183,55d0c0de1000+1000]. */
static bool read_kernel(const char *line, usp_pasted_frame *frame) {
    const char *at = strstr(line, " ip ");
    at = at ? at : strstr(line, " ip:");
    if (!at || (at += strlen(" ip "), !usp_match_hex(&at, &frame->address)))
        return false;
    const char *name = strstr(at, " in "), *open = name ? strchr(name, '[') : NULL;
    if (!open || (at = open + 1, !usp_match_hex(&at, &frame->mapping_start)) ||
        (usp_match(&at, ",") && !usp_match_hex(&at, &frame->mapping_start)) ||
        !usp_match(&at, "+") || !usp_match_hex(&at, &frame->mapping_length))
        return false;
    COPY(frame->module, name + strlen(" in "), open);
    frame->flags = USP_PASTED_ADDRESS;
    return *frame->module && frame->address - frame->mapping_start < frame->mapping_length;
}

/* The last "#3 " before `end`. Returns what follows it, or NULL. */
static const char *after_number(const char *line, const char *end, uint64_t *number) {
    for (const char *at; (at = end = usp_find_last(line, end, "#"));)
        if (usp_match(&at, "#") && usp_match_decimal(&at, number) && usp_match_blanks(&at))
            return at;
    return NULL;
}

/* What precedes a frame tells whether it is a caller's: unspool prints its number or how it was
 * found, and WinDbg a number and two addresses. */
static bool is_callers(const char *line, const char *module) {
    uint64_t number, address;
    if (after_number(line, module, &number) == module)
        return number;
    static const char *const trusts[] = {" cfi ", " analysis ", " frame-pointer ", " scan "};
    for (size_t i = 0; i < USP_COUNT(trusts); i++)
        if (usp_find_last(line, module, trusts[i]))
            return true;
    const char *start = line + strspn(line, " \t"), *at = start;
    return usp_match_hex(&at, &number) && at - start == 2 && number && usp_match_blanks(&at) &&
           match_address(&at, &address) && usp_match_blanks(&at) && match_address(&at, &address);
}

/* #1  0x000055d0c0de1183 n/a (app + 0x1183), from systemd-coredump. */
static bool read_systemd(const char *line, usp_pasted_frame *frame) {
    const char *plus = usp_find_last(line, line + strlen(line), " + 0x"), *at = plus;
    if (!plus || !usp_match(&at, " + ") || !usp_match_0x(&at, &frame->offset) || *at != ')')
        return false;
    const char *open = usp_find_last(line, plus, "(");
    if (!open)
        return false;
    uint64_t number;
    bool is_caller = after_number(line, open, &number) && number;
    COPY(frame->module, open + 1, plus);
    frame->flags = USP_PASTED_OFFSET | (is_caller ? USP_PASTED_AFTER_CALL : 0U);
    return *frame->module;
}

/* In a numbered stack, all between the number and the offset is the name, blanks included. */
static const char *name_before(const char *line, const char *end) {
    uint64_t number;
    const char *start = after_number(line, end, &number);
    bool is_name = start && start < end && !usp_find_last(start, end, "0x") &&
                   !usp_find_last(start, end, "  ") && !usp_find_last(start, end, ": ");
    return is_name ? start : word_before(line, end);
}

/* app.exe+0x1a2b, app.exe + 0x1a2b, WinDbg's app!main+0x1b, or a sanitizer's
 * #1 0x55d0c0de1a2a (/my dir/app+0x1a2a), whose addresses are already inside the call. */
static bool read_sum(const char *line, usp_pasted_frame *frame) {
    const char *end = line + strlen(line), *plus = usp_find_last(line, end, "+0x");
    plus = plus ? plus : usp_find_last(line, end, " + 0x");
    const char *at = plus ? plus + strspn(plus, " +") : NULL;
    if (!plus || !match_address(&at, &frame->offset))
        return false;
    const char *open = *at == ')' ? usp_find_last(line, plus, " (") : NULL;
    const char *start = open ? open + 2 : name_before(line, plus);
    const char *bang = open ? NULL : usp_find_last(line, plus, "!");
    if (bang) {
        start = word_before(line, bang);
        COPY(frame->symbol, bang + 1, plus);
    }
    COPY(frame->module, start, bang ? bang : plus);
    frame->flags = USP_PASTED_OFFSET | (open                      ? USP_PASTED_LINKED
                                        : is_callers(line, start) ? USP_PASTED_AFTER_CALL
                                                                  : 0U);
    return *frame->module;
}

/* #3 0x55d0c0de1a2b, or gdb's #3 0x7f04dcac824a in ?? () from /lib/libc.so.6 */
static bool read_numbered(const char *line, usp_pasted_frame *frame) {
    const char *end = line + strlen(line);
    uint64_t number;
    const char *at = after_number(line, end, &number);
    if (!at || !usp_match_0x(&at, &frame->address))
        return false;
    frame->flags = USP_PASTED_ADDRESS;
    if (!usp_match(&at, " in ?? "))
        return !*at;
    frame->flags |= number ? USP_PASTED_AFTER_CALL : 0U;
    if ((at = strstr(at, " from ")))
        COPY(frame->module, at + strlen(" from "), end);
    return true;
}

/* Leaves out colour codes, and makes plain blanks of those that do not break. */
static void copy_plainly(char *to, const char *from) {
    while (*from) {
        if (usp_match(&from, "\033[")) {
            from += strspn(from, "0123456789;:");
            from += is_one_of(*from, "mK");
        } else if (usp_match(&from, "\xc2\xa0")) {
            *to++ = ' ';
        } else {
            *to++ = *from++;
        }
    }
    *to = 0;
}

void usp_parse_pasted(const char *line, usp_pasted_frame *result) {
    static bool (*const forms[])(const char *line, usp_pasted_frame *frame) = {
        read_alone, read_android, read_sample, read_kernel,  read_glibc,
        read_apple, read_systemd, read_sum,    read_numbered};
    char *plain = NULL;
    if (strpbrk(line, "\033\xa0")) {
        if ((plain = usp_alloc(strlen(line) + 1, 1)))
            copy_plainly(plain, line);
        line = plain ? plain : "";
    }
    usp_pasted_frame frame = {0};
    for (size_t i = 0; i < USP_COUNT(forms) && !forms[i](line, &frame); i++)
        frame = (usp_pasted_frame){0};
    const char *id = frame.flags ? strstr(line, "(BuildId: ") : NULL;
    if (id && usp_match(&id, "(BuildId: "))
        COPY(frame.id, id, id + strspn(id, "0123456789abcdefABCDEF"));
    usp_free(plain);
    USP_SIZED_WRITE(usp_pasted_frame, id, result, &frame);
}
