/* A crash report as a target. */
#include "base/match.h"
#include "base/text.h"
#include "targets/apple/source.h"
#include "targets/crash_names.h"

static const char *field(const usp_apple_report *report, usp_apple_field which) {
    return report->fields[which] ? report->fields[which] : "";
}

static usp_status start(usp_target *target, const usp_apple_report *report, usp_error *error) {
    static const struct {
        const char *prefix;
        usp_cpu cpu;
    } cpus[] = {{"X86-64", USP_CPU_X86_64}, {"x86_64", USP_CPU_X86_64}, {"X86", USP_CPU_X86},
                {"ARM-64", USP_CPU_ARM64},  {"ARM64", USP_CPU_ARM64},   {"arm64", USP_CPU_ARM64}};
    const char *cpu = field(report, USP_APPLE_CPU), *system = field(report, USP_APPLE_OS_VERSION);
    bool is_mac = !*system || *system == 'm' || *system == 'M';
    for (size_t i = 0; i < USP_COUNT(cpus); i++)
        if (usp_match(&cpu, cpus[i].prefix))
            return usp_target_start(target, cpus[i].cpu, is_mac ? USP_OS_MACOS : USP_OS_IOS, 0,
                                    error);
    return *cpu ? usp_fail(error, USP_ERROR_UNSUPPORTED, "an Apple report for the CPU %.32s", cpu)
                : usp_fail(error, USP_ERROR_FORMAT,
                           "the Apple report lacks its head, whose Code Type tells the CPU");
}

static void add_images(usp_target *target, const usp_apple_report *report) {
    const char *path = report->fields[USP_APPLE_PATH], *name = report->fields[USP_APPLE_PROCESS];
    for (size_t i = 0; i < report->images.count; i++) {
        const usp_apple_image *image = &report->images.items[i];
        usp_apple_module module;
        usp_apple_describe_image(image, &module);
        if (!usp_target_add_module(target, &module.info))
            return;
        usp_target_set_version(target, image->version);
        if ((path && image->path && strcmp(path, image->path) == 0) ||
            (name && target->details.main_module < 0 &&
             strcmp(name, module.info.name ? module.info.name : "") == 0))
            target->details.main_module = (int32_t)i;
    }
}

static bool is_flags_register(const char *name) {
    return usp_match(&name, "rfl") || usp_match(&name, "efl") || usp_match(&name, "cpsr");
}

static void set_registers(const usp_apple_report *report, usp_thread *thread) {
    usp_registers *registers = &thread->registers;
    for (size_t i = 0; i < report->registers.count; i++) {
        const usp_apple_register *given = &report->registers.items[i];
        if (is_flags_register(given->name)) {
            thread->details.flags |= USP_THREAD_HAS_FLAGS_REGISTER;
            thread->details.flags_register = given->value;
        }
        for (uint32_t index = 0; index < USP_COUNT(registers->value); index++) {
            const char *name = usp_register_name(registers->cpu, index);
            if (name && strcmp(name, given->name) == 0)
                usp_registers_set(registers, index, given->value);
        }
    }
}

static usp_listed_frame list_frame(usp_target *target, const usp_apple_report *report,
                                   const usp_apple_frame *frame) {
    usp_listed_frame listed = {.pc = frame->pc,
                               .module = frame->image ? usp_target_module(target, frame->image - 1)
                                                      : NULL};
    if (!frame->function)
        return listed;
    const char *function = usp_arena_string(&target->arena, frame->function);
    listed.symbol =
        (usp_symbol){.function = function,
                     .raw_name = function,
                     .file = frame->file ? usp_arena_string(&target->arena, frame->file) : NULL,
                     .line = frame->line,
                     .flags = usp_apple_name_is_doubtful(report, frame) ? USP_SYMBOL_NEAREST : 0};
    return listed;
}

static bool add_thread(usp_target *target, const usp_apple_report *report, size_t index) {
    const usp_apple_thread *given = &report->threads.items[index];
    size_t count = given->frame_count;
    usp_listed_frame *listed = usp_arena_alloc(&target->arena, count + 1, sizeof *listed);
    if (!listed)
        return false;
    usp_thread thread = {.id = given->id,
                         .name = usp_arena_string(&target->arena, given->name),
                         .problem = "the report lists its frames instead",
                         .details = {.stop = USP_STOP_STACK_COPY_ENDED, listed, count}};
    /* An exception's backtrace begins with a return address too. */
    bool is_thrown = given->name && strcmp(given->name, USP_APPLE_THROWN) == 0;
    for (size_t i = 0; i < count; i++) {
        const usp_apple_frame *frame = &report->frames.items[given->first_frame + i];
        listed[i] = list_frame(target, report, frame);
        listed[i].flags = i || is_thrown ? USP_FRAME_AFTER_CALL : 0;
        thread.details.stop = usp_apple_stop(report, frame);
    }
    usp_registers_init(&thread.registers, target->info.cpu);
    if (index + 1 == report->crashed_thread) {
        set_registers(report, &thread);
        target->info.crashed_thread = (int32_t)target->threads.count;
        if (thread.registers.known & USP_BIT(usp_arch_for(target->info.cpu)->pc))
            thread.problem = NULL;
    }
    return usp_target_add_thread(target, &thread);
}

/* "EXC_BAD_ACCESS (SIGSEGV)", with "KERN_INVALID_ADDRESS at 0x1" and the codes "0x1, 0x1". */
static void describe_crash(usp_target *target, const usp_apple_report *report) {
    const char *type = field(report, USP_APPLE_EXCEPTION),
               *subtype = field(report, USP_APPLE_SUBTYPE);
    const char *signal = strchr(type, '('), *address = strstr(subtype, " at 0x");
    if (!*type)
        return;
    usp_target_details *details = &target->details;
    const char *codes = field(report, USP_APPLE_CODES);
    while (details->parameter_count < USP_COUNT(details->parameters) &&
           usp_match_0x(&codes, &details->parameters[details->parameter_count])) {
        details->parameter_count++;
        usp_match(&codes, ", ");
    }
    char reason[256];
    usp_text text = usp_text_in(reason, sizeof reason);
    usp_text_add(&text, "%.*s", (int)strcspn(type, " "), type);
    details->flags |= usp_mach_exception_named(reason, &details->code) ? USP_DETAILS_HAS_CODE : 0;
    details->flags |= details->parameter_count ? USP_DETAILS_HAS_SUBCODE : 0;
    details->subcode = (int64_t)details->parameters[0];
    if (address) {
        details->subcode_name =
            usp_arena_text(&target->arena, subtype, (size_t)(address - subtype));
        usp_text_add(&text, " / %.*s", (int)usp_min((size_t)(address - subtype), 100), subtype);
        address += strlen(" at ");
        if (usp_match_0x(&address, &target->info.crash_address))
            target->info.flags |= USP_TARGET_HAS_CRASH_ADDRESS;
    } else if (signal) {
        usp_text_add(&text, " / %.*s", (int)usp_min(strcspn(signal + 1, ")"), 100), signal + 1);
    }
    target->info.flags |= USP_TARGET_CRASHED;
    target->info.crash_reason = usp_arena_string(&target->arena, reason);
}

/* "macOS 12.4 (21F79)" becomes "12.4 21F79", as in a minidump. */
static const char *os_version(usp_target *target, const char *text) {
    char *version = usp_arena_string(&target->arena, text + strcspn(text, "0123456789"));
    char *to = version;
    for (const char *from = version; version && *from; from++)
        if (*from != '(' && *from != ')')
            *to++ = *from;
    if (version)
        *to = 0;
    return version;
}

static void describe(usp_target *target, const usp_apple_report *report) {
    static const struct {
        usp_apple_field field;
        const char *group, *key;
    } notes[] = {{USP_APPLE_INCIDENT, "report", "report_id"},
                 {USP_APPLE_IDENTIFIER, "report", "product"},
                 {USP_APPLE_VERSION, "report", "version"},
                 {USP_APPLE_MODEL, "report", "model"},
                 {USP_APPLE_TERMINATION, "crash_info", "termination"},
                 {USP_APPLE_MESSAGE, "crash_info", "message"}};
    for (size_t i = 0; i < USP_COUNT(notes); i++)
        if (report->fields[notes[i].field])
            usp_target_annotate(target, -1, notes[i].group, usp_span_of_text(notes[i].key),
                                usp_span_of_text(report->fields[notes[i].field]));
    target->info.pid = report->pid;
    target->details.command = usp_arena_string(&target->arena, report->fields[USP_APPLE_PATH]);
    target->details.os_version = os_version(target, field(report, USP_APPLE_OS_VERSION));
    target->details.time = usp_apple_time(report->fields[USP_APPLE_TIME]);
    target->details.start_time = usp_apple_time(report->fields[USP_APPLE_LAUNCH_TIME]);
    describe_crash(target, report);
}

static usp_status parse(char *text, usp_apple_report *report, usp_error *error) {
    usp_error of_json = {0};
    usp_apple_remove_margin(text);
    if (usp_apple_read_json(text, report, &of_json) == USP_OK && report->lists_images)
        return USP_OK;
    /* Console shows both forms, the JSON last, and so that is the one that gets cut. */
    usp_apple_report as_text = {0};
    if (usp_apple_read_text(&text, &as_text)) {
        usp_apple_report_free(report);
        *report = as_text;
    } else {
        usp_apple_report_free(&as_text);
    }
    if (report->threads.count && report->threads.items[0].is_tree)
        return usp_fail(error, USP_ERROR_FORMAT,
                        "it is a profile from sample or spindump; `unspool report` reads those");
    if (report->threads.count)
        return USP_OK;
    return of_json.status ? usp_fail_as(error, &of_json)
                          : usp_fail(error, USP_ERROR_FORMAT,
                                     "the Apple report lists no stacks: it is cut, or is not of a "
                                     "crash");
}

usp_status usp_target_read_apple(usp_target *target, char *text, usp_error *error) {
    usp_apple_report report = {0};
    usp_status status = parse(text, &report, error);
    if (status == USP_OK)
        status = start(target, &report, error);
    if (status == USP_OK) {
        if (!report.lists_images)
            usp_target_warn(target, USP_APPLE_CUT);
        usp_apple_place_frames(&report);
        add_images(target, &report);
        for (size_t i = 0; i < report.threads.count && add_thread(target, &report, i); i++) {
        }
        describe(target, &report);
    }
    usp_apple_report_free(&report);
    return status;
}
