/* The sections of Apple's text reports. Lines of no known form, such as those of a mail around the
 * report, are passed over. */
#include "base/text.h"
#include "base/match.h"
#include "formats/apple/lines.h"

typedef enum { ELSEWHERE, IN_STACK, IN_TREE, IN_REGISTERS, IN_MESSAGE } section;

typedef struct {
    usp_apple_report *report;
    section section;
    const char *next_name; /* iOS gives a thread's name on a line before it. */
    char message[4096];
    size_t message_length;
} parser;

static const char *keep_rest(usp_apple_report *report, const char *at) {
    return usp_apple_keep(report, usp_trimmed(at, at + strlen(at)));
}

static bool match_process(const char **at) {
    return usp_match(at, "Process:") || usp_match(at, "Powerstats for:");
}

/* "App [1710]" */
static void read_process(usp_apple_report *report, const char *at) {
    const char *end = at + strlen(at), *bracket = usp_find_last(at, end, "[");
    report->fields[USP_APPLE_PROCESS] =
        usp_apple_keep(report, usp_trimmed(at, bracket ? bracket : end));
    uint64_t pid = 0;
    if (bracket && usp_match(&bracket, "["))
        usp_match_decimal(&bracket, &pid);
    report->pid = (uint32_t)pid;
}

/* "every 1 millisecond" or "(10ms sampling interval)" */
static void read_interval(usp_apple_report *report, const char *at) {
    uint64_t count = 0, fraction = 0;
    usp_match_decimal(&at, &count);
    uint64_t thousandths = 1000 * count;
    if (usp_match(&at, "."))
        for (uint64_t scale = 100; (fraction = (uint64_t)(*at - '0')) < 10; at++, scale /= 10)
            thousandths += scale * fraction;
    usp_match_blanks(&at);
    uint64_t unit = usp_match(&at, "ms") || usp_match(&at, "milli")   ? 1000
                    : usp_match(&at, "us") || usp_match(&at, "micro") ? 1
                    : usp_match(&at, "s ") || usp_match(&at, "sec")   ? 1000000
                                                                      : 0;
    if (unit)
        report->interval_ns = thousandths * unit;
}

static bool read_field(usp_apple_report *report, const char *at) {
    static const struct {
        const char *label;
        usp_apple_field field;
    } labels[] = {{"Path:", USP_APPLE_PATH},
                  {"Identifier:", USP_APPLE_IDENTIFIER},
                  {"Version:", USP_APPLE_VERSION},
                  {"Incident Identifier:", USP_APPLE_INCIDENT},
                  {"Hardware Model:", USP_APPLE_MODEL},
                  {"Code Type:", USP_APPLE_CPU},
                  {"Architecture:", USP_APPLE_CPU},
                  {"OS Version:", USP_APPLE_OS_VERSION},
                  {"Date/Time:", USP_APPLE_TIME},
                  {"Launch Time:", USP_APPLE_LAUNCH_TIME},
                  {"Exception Type:", USP_APPLE_EXCEPTION},
                  {"Exception Subtype:", USP_APPLE_SUBTYPE},
                  {"Exception Codes:", USP_APPLE_CODES},
                  {"Termination Reason:", USP_APPLE_TERMINATION}};
    for (size_t i = 0; i < USP_COUNT(labels); i++) {
        if (!usp_match(&at, labels[i].label))
            continue;
        usp_match_blanks(&at);
        usp_apple_field field = labels[i].field;
        if (field == USP_APPLE_CODES && strncmp(at, "0x", 2) != 0)
            field = USP_APPLE_SUBTYPE;
        if (!usp_match(&at, "???"))
            report->fields[field] = keep_rest(report, at);
        return true;
    }
    const char *every = usp_match(&at, "Analysis of sampling ") ? strstr(at, ") every ") : NULL;
    const char *steps = usp_match(&at, "Steps:") ? strchr(at, '(') : NULL;
    if (every || steps)
        read_interval(report, every ? every + strlen(") every ") : steps + 1);
    return every || steps;
}

/* "worker", "Dispatch queue: com.apple.main-thread", or the first and then the second. */
static const char *name_in_crash(usp_apple_report *report, const char *at) {
    usp_match_blanks(&at);
    const char *queue = usp_match(&at, "Dispatch queue:") ? NULL : strstr(at, "Dispatch queue:");
    return usp_apple_keep(report, usp_trimmed(at, queue ? queue : at + strlen(at)));
}

static void begin_thread(parser *self, uint64_t id, const char *name, section kind) {
    self->section =
        usp_apple_add_thread(self->report, id, name, kind == IN_TREE) ? kind : ELSEWHERE;
}

/* What follows "Thread 3" in a crash report. */
static bool read_crash_thread(parser *self, uint64_t number, const char *at) {
    usp_apple_report *report = self->report;
    if (usp_match(&at, " name:")) {
        self->next_name = name_in_crash(report, at);
        return true;
    }
    if (usp_match(&at, " crashed with ")) {
        if (!report->fields[USP_APPLE_CPU] && strstr(at, "64"))
            report->fields[USP_APPLE_CPU] = *at == 'X' ? "X86-64" : "ARM-64";
        self->section = IN_REGISTERS;
        return true;
    }
    bool has_crashed = usp_match(&at, " Crashed");
    if (!usp_match(&at, ":"))
        return false;
    usp_match(&at, ":");
    begin_thread(self, number, *at ? name_in_crash(report, at) : self->next_name, IN_STACK);
    self->next_name = NULL;
    if (has_crashed)
        report->crashed_thread = report->threads.count;
    return true;
}

/* Thread 0x2eb9    DispatchQueue "com.apple.main-thread"(1)    Thread name "worker"    9 samples */
static const char *name_in_spindump(usp_apple_report *report, const char *at) {
    const char *label = strstr(at, "Thread name \"");
    const char *open = strchr(label ? label : at, '"'),
               *close = open ? strchr(open + 1, '"') : NULL;
    return close ? usp_apple_keep(report, usp_trimmed(open + 1, close)) : NULL;
}

/* Thread_1330655: worker
 * Thread_16614993   DispatchQueue_1: com.apple.main-thread  (serial) */
static const char *name_in_sample(usp_apple_report *report, const char *at) {
    const char *colon = strchr(at, ':'), *end = colon ? strstr(colon + 1, "  ") : NULL;
    return colon ? usp_apple_keep(report, usp_trimmed(colon + 1, end ? end : at + strlen(at)))
                 : NULL;
}

static void begin_tree(parser *self, uint64_t id, const char *name, uint64_t count) {
    begin_thread(self, id, name, IN_TREE);
    if (self->section == IN_TREE)
        self->report->threads.items[self->report->threads.count - 1].count = count;
}

static uint64_t count_in_spindump(const char *line) {
    const char *at = usp_find_last(line, line + strlen(line), " sample");
    uint64_t count = 0;
    if (at && (at = usp_find_last(line, at, " ")) && usp_match_blanks(&at))
        usp_match_decimal(&at, &count);
    return count;
}

static bool read_thread(parser *self, const char *at) {
    uint64_t id = 0, count;
    if (usp_match(&at, "Thread ")) {
        if (!usp_match_0x(&at, &id))
            return usp_match_decimal(&at, &id) && read_crash_thread(self, id, at);
        begin_tree(self, id, name_in_spindump(self->report, at), count_in_spindump(at));
    } else if (usp_match(&at, "Last Exception Backtrace") ||
               usp_match(&at, "Application Specific Backtrace")) {
        begin_thread(self, 0, USP_APPLE_THROWN, IN_STACK);
    } else if (usp_match_decimal(&at, &count) && usp_match(&at, " Thread_")) {
        usp_match_decimal(&at, &id);
        begin_tree(self, id, name_in_sample(self->report, at), count);
    } else {
        return false;
    }
    return true;
}

static bool read_heading(parser *self, const char *at) {
    bool is_message = usp_match(&at, "Application Specific Information:");
    bool is_images = usp_match(&at, "Binary Images");
    if (!is_message && !is_images && !usp_match(&at, "Total number in stack") &&
        !usp_match(&at, "Sort by top of stack") && !usp_match(&at, "Heaviest stack") &&
        !usp_match(&at, "Kernel stack:"))
        return false;
    self->report->lists_images |= is_images;
    self->section = is_message ? IN_MESSAGE : ELSEWHERE;
    return true;
}

/* "rax: 0x1  rbx: 0x2" */
static void read_registers(parser *self, const char *at) {
    enum { LONGEST_NAME = 8, MOST = 128 };
    usp_apple_report *report = self->report;
    for (const char *colon; (colon = strchr(at, ':')) && report->registers.count < MOST;) {
        usp_span name = usp_trimmed(at, colon);
        usp_apple_register found;
        at = colon + 1;
        usp_match_blanks(&at);
        if (name.size > LONGEST_NAME || !usp_match_0x(&at, &found.value))
            return;
        if ((found.name = usp_apple_keep(report, name)))
            (void)usp_vector_push(&report->registers, found);
    }
}

static void read_stack_line(parser *self, const char *at) {
    usp_apple_frame frame = {0};
    if (usp_match(&at,
                  "(")) { /* Before it is symbolicated, an exception's is a list of addresses. */
        for (; usp_match_0x(&at, &frame.pc); usp_match_blanks(&at))
            usp_apple_add_frame(self->report, &frame);
    } else if (usp_apple_crash_frame(self->report, at, &frame)) {
        usp_apple_add_frame(self->report, &frame);
    }
}

/* A frame's depth is the column of its count, after the marks that `sample` draws branches with. */
static void read_tree_line(parser *self, const char *line, const char *at) {
    usp_apple_frame frame;
    at += strspn(at, " +!:|*");
    if (!usp_apple_tree_frame(self->report, at, &frame))
        return;
    frame.depth = (uint32_t)(at - line);
    frame.is_kernel = at > line && at[-1] == '*';
    usp_apple_add_frame(self->report, &frame);
}

static void read_message_line(parser *self, const char *at) {
    usp_text text = {self->message, sizeof self->message, self->message_length};
    usp_text_add(&text, "%s%s", text.length && *at ? "\n" : "", at);
    self->message_length = text.length;
    self->section = *at ? IN_MESSAGE : ELSEWHERE;
}

static void read_line(parser *self, const char *line, const char *at) {
    usp_apple_report *report = self->report;
    usp_apple_image image;
    if (read_heading(self, at) || read_thread(self, at))
        return;
    if (usp_apple_image_line(report, at, &image))
        (void)usp_vector_push(&report->images, image);
    else if (!report->threads.count && read_field(report, at))
        return;
    else if (self->section == IN_STACK)
        read_stack_line(self, at);
    else if (self->section == IN_TREE)
        read_tree_line(self, line, at);
    else if (self->section == IN_REGISTERS)
        read_registers(self, at);
    else if (self->section == IN_MESSAGE)
        read_message_line(self, at);
}

/* A mail's quotation marks count as blanks. */
static const char *after_margin(const char *line) {
    return line + strspn(line, " \t>");
}

bool usp_apple_read_text(char **rest, usp_apple_report *report) {
    parser self = {.report = report};
    for (;;) {
        const char *at = after_margin(*rest);
        bool is_powerstats = strncmp(at, "Powerstats", 10) == 0, is_process = match_process(&at);
        const char *line = is_process && report->frames.count ? NULL : usp_next_line(rest);
        if (!line)
            break;
        if (!is_process) {
            read_line(&self, line, after_margin(line));
            continue;
        }
        read_process(report, at);
        report->threads.count = report->crashed_thread = 0;
        report->images.count = report->lists_images = 0;
        self.section = ELSEWHERE;
        if (is_powerstats) /* All of its threads are in one tree. */
            begin_thread(&self, 0, NULL, IN_TREE);
    }
    report->fields[USP_APPLE_MESSAGE] = keep_rest(report, self.message);
    return report->frames.count != 0;
}
