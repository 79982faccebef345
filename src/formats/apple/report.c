#include "formats/apple/report.h"

#include "base/dict.h"
#include "base/match.h"
#include "base/sorted.h"

void usp_apple_report_free(usp_apple_report *report) {
    usp_free(report->threads.items);
    usp_free(report->frames.items);
    usp_free(report->images.items);
    usp_free(report->registers.items);
    usp_arena_free(&report->arena);
    *report = (usp_apple_report){0};
}

bool usp_is_apple_report(const char *text) {
    static const char *const marks[] = {"Binary Images:",  "Exception Type:", "Call graph:",
                                        "Report Version:", "\"bug_type\"",    "\"usedImages\""};
    for (size_t i = 0; i < USP_COUNT(marks); i++)
        if (strstr(text, marks[i]))
            return true;
    return false;
}

const char *usp_apple_keep(usp_apple_report *report, usp_span text) {
    return text.size ? usp_arena_text(&report->arena, text.data, text.size) : NULL;
}

bool usp_apple_add_thread(usp_apple_report *report, uint64_t id, const char *name, bool is_tree) {
    return usp_vector_push(&report->threads,
                           (usp_apple_thread){id, name, report->frames.count, 0, is_tree, 0});
}

void usp_apple_add_frame(usp_apple_report *report, const usp_apple_frame *frame) {
    if (report->threads.count && usp_vector_push(&report->frames, *frame))
        report->threads.items[report->threads.count - 1].frame_count++;
}

bool usp_apple_match_uuid(const char **at, char uuid[33]) {
    const char *next = *at;
    char digits[33] = {0};
    for (size_t i = 0; i < 32; i++, next++) {
        next += i && *next == '-';
        if (!*next || !strchr("0123456789abcdefABCDEF", *next))
            return false;
        digits[i] = (char)(*next >= 'a' ? *next - 'a' + 'A' : *next);
    }
    if (digits[strspn(digits, "0")])
        memcpy(uuid, digits, sizeof digits);
    *at = next;
    return true;
}

typedef struct {
    uint64_t base;
    uint32_t image;
} sorted_image;

/* spindump names an image of which it knows nothing else as <UUID>. */
static bool add_image_of(usp_apple_report *report, const usp_apple_frame *frame) {
    usp_apple_image image = {.base = frame->base, .name = frame->image_name};
    const char *at = frame->image_name ? frame->image_name : "";
    if (usp_match(&at, "<"))
        usp_apple_match_uuid(&at, image.uuid);
    return usp_vector_push(&report->images, image);
}

static void place_by_base(usp_apple_report *report) {
    usp_dict by_base = {0};
    for (size_t i = report->images.count; i > 0; i--)
        (void)usp_dict_put(&by_base, report->images.items[i - 1].base, i);
    for (size_t i = 0; i < report->frames.count; i++) {
        usp_apple_frame *frame = &report->frames.items[i];
        if (!frame->base || frame->pc < frame->base)
            continue;
        size_t number = usp_dict_get(&by_base, frame->base);
        if (!number && add_image_of(report, frame))
            (void)usp_dict_put(&by_base, frame->base, number = report->images.count);
        if (!number)
            continue;
        usp_apple_image *image = &report->images.items[number - 1];
        image->size = usp_max(image->size, frame->pc - frame->base + 1);
        frame->image = (uint32_t)number;
    }
    usp_dict_free(&by_base);
}

void usp_apple_place_frames(usp_apple_report *report) {
    place_by_base(report);
    size_t count = report->images.count;
    sorted_image *sorted = usp_alloc(count, sizeof *sorted);
    if (!sorted)
        return;
    for (size_t i = 0; i < count; i++)
        sorted[i] = (sorted_image){report->images.items[i].base, (uint32_t)i};
    usp_sort_by_key(sorted, count, sizeof *sorted);
    for (size_t i = 0; i < report->frames.count; i++) {
        usp_apple_frame *frame = &report->frames.items[i];
        size_t rank = frame->image ? 0 : usp_count_up_to(sorted, count, sizeof *sorted, frame->pc);
        const usp_apple_image *image = rank ? &report->images.items[sorted[rank - 1].image] : NULL;
        if (image && frame->pc - image->base < image->size)
            frame->image = sorted[rank - 1].image + 1;
    }
    usp_free(sorted);
}

uint64_t usp_apple_time(const char *text) {
    enum { YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, DAYS_TO_1970 = 719468 };
    static const char *const before[] = {"", "-", "-", " ", ":", ":"};
    uint64_t part[USP_COUNT(before)], zone;
    for (size_t i = 0; i < USP_COUNT(before); i++)
        if (!text || !usp_match(&text, before[i]) || !usp_match_decimal(&text, &part[i]) ||
            part[i] > 9999)
            return 0;
    text += strspn(text, ".0123456789");
    bool is_east = usp_match(&text, " +");
    if (part[YEAR] <= 1970 || !(is_east || usp_match(&text, " -")) ||
        !usp_match_decimal(&text, &zone) || zone > 2400)
        return 0;
    /* Years begin in March here, so that a leap day is the last of its year. */
    uint64_t year = part[YEAR] - (part[MONTH] <= 2), month = (part[MONTH] + 9) % 12;
    uint64_t days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 +
                    part[DAY] - 1 - DAYS_TO_1970;
    uint64_t local = ((days * 24 + part[HOUR]) * 60 + part[MINUTE]) * 60 + part[SECOND];
    uint64_t ahead = (zone / 100 * 60 + zone % 100) * 60;
    return is_east ? local - ahead : local + ahead;
}
