#include "stacks.h"

#include "breakpad.h"
#include "details.h"
#include "interpreted.h"
#include "json.h"
#include "names.h"
#include "output.h"
#include "repeated_names.h"

#include <inttypes.h>
#include <string.h>

static uint64_t max_frames;
static bool no_scan, no_analysis, show_registers;

const option stack_options[] = {
    {"--max-frames", OPTION_NUMBER, &max_frames, "N", "stop each stack after N frames"},
    {"--no-scan", OPTION_FLAG, &no_scan, NULL, "never search the stack for return addresses"},
    {"--no-analysis", OPTION_FLAG, &no_analysis, NULL, "never derive rules from machine code"},
    {"--registers", OPTION_FLAG, &show_registers, NULL, "show each frame's known registers"},
    {0},
};

static usp_module_info describe(const usp_module *module) {
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    return info;
}

static void print_register(const char *name, uint64_t value, uint32_t position) {
    if (wants_json())
        json_hex(name, value);
    else
        printf("%s %4s=0x%-16" PRIx64, position % 4 ? "" : "\n       ", name, value);
}

/* `thread` is NULL for any frame but the innermost. */
static void print_registers(const usp_registers *registers, const usp_thread_details *thread) {
    if (wants_json())
        json_open("registers", '{');
    uint32_t shown = 0;
    for (uint32_t i = 0; i < COUNT(registers->value); i++)
        if (registers->known >> i & 1)
            print_register(usp_register_name(registers->cpu, i), registers->value[i], shown++);
    if (thread && (thread->flags & USP_THREAD_HAS_FLAGS_REGISTER))
        print_register(registers->cpu == USP_CPU_X86      ? "eflags"
                       : registers->cpu == USP_CPU_X86_64 ? "rflags"
                                                          : "cpsr",
                       thread->flags_register, shown);
    if (wants_json())
        json_close('}');
}

static void print_frame_json(const usp_frame *frame, usp_module *module, bool has_sp) {
    json_hex("pc", frame->pc);
    if (has_sp)
        json_hex("sp", frame->sp);
    json_string("trust", usp_trust_name(frame->trust));
    if (!module)
        return;
    usp_module_info info = describe(module);
    json_string("module", info.name);
    json_hex("offset", frame->pc - info.base);
}

/* Returns how many columns the module and offset took. */
static int print_frame_text(uint64_t number, const usp_frame *frame, usp_module *module) {
    style look = frame->trust == USP_TRUST_SCAN       ? STYLE_BAD
                 : frame->trust >= USP_TRUST_ANALYSIS ? STYLE_DOUBTFUL
                                                      : STYLE_FAINT;
    printf("  %3" PRIu64 "  0x%012" PRIx64 "  ", number, frame->pc);
    set_style(look);
    printf("%-13s  ", usp_trust_name(frame->trust));
    set_style(STYLE_PLAIN);
    if (!module) {
        print_styled(STYLE_FAINT, "(no module)");
        return 0;
    }
    usp_module_info info = describe(module);
    print_styled(STYLE_PLACE, info.name);
    return (int)strlen(info.name) + printf("+0x%" PRIx64, frame->pc - info.base);
}

/* `registers` may be NULL, and `thread` is for those of frame 0. */
static void print_named_frame(uint64_t number, const usp_frame *frame, const frame_names *names,
                              const usp_registers *registers, const usp_thread_details *thread,
                              usp_interpreted_stack interpreted) {
    enum { MODULE_COLUMN = 38 };
    if (wants_json()) {
        json_open(NULL, '{');
        print_frame_json(frame, names->module, registers != NULL);
        print_names_json(names);
        print_interpreted(&interpreted);
    } else {
        print_interpreted(&interpreted);
        print_names_text(names, MODULE_COLUMN + print_frame_text(number, frame, names->module) + 2);
    }
    if (show_registers && registers)
        print_registers(registers, number ? NULL : thread);
    if (wants_json())
        json_close('}');
    else
        putchar('\n');
}

/* `caller` is NULL for the last frame. */
static void print_frame(usp_space *space, const usp_cursor *cursor, const usp_cursor *caller,
                        uint64_t number, const usp_thread_details *thread,
                        usp_interpreted_stack *rest) {
    usp_frame frame, caller_frame;
    usp_cursor_frame(cursor, &frame);
    usp_module *module =
        usp_space_module_at(space, frame.pc - (frame.flags & USP_FRAME_AFTER_CALL));
    frame_names names;
    if (caller)
        usp_cursor_frame(caller, &caller_frame);
    name_frame_once(&names, space, module, &frame, caller ? &caller_frame : NULL);
    usp_registers registers;
    usp_cursor_registers(cursor, &registers);
    print_named_frame(number, &frame, &names, &registers, thread,
                      take_interpreted(rest, frame.sp, !caller));
    usp_module_release(module);
}

static usp_walk_options walk_options(void) {
    return (usp_walk_options){.size = sizeof(usp_walk_options),
                              .flags = (no_scan ? USP_WALK_NO_SCAN : 0U) |
                                       (no_analysis ? USP_WALK_NO_ANALYSIS : 0U)};
}

/* For a stack that another tool has walked. Returns a sentence on how it ends. */
static const char *print_listed_frames(const usp_target *target, uint32_t index,
                                       const usp_thread_details *thread, usp_stop *stop) {
    usp_registers registers;
    usp_walk_options options = walk_options();
    usp_cursor cursor;
    usp_frame first;
    bool has_registers =
        usp_target_thread_start(target, index, &registers, &options) == USP_OK &&
        usp_cursor_init(&cursor, usp_target_space(target), &registers, &options) == USP_OK;
    if (has_registers)
        usp_cursor_frame(&cursor, &first);
    for (size_t i = 0; i < thread->frame_count; i++) {
        if (i && i == max_frames) {
            stop->reason = USP_STOP_FRAME_LIMIT;
            return "The report lists more frames than --max-frames.";
        }
        usp_frame frame;
        frame_names names;
        name_listed_frame(&names, &thread->frames[i], &frame);
        frame.sp = has_registers ? first.sp : 0;
        print_named_frame(i, &frame, &names, has_registers && !i ? &registers : NULL, thread,
                          (usp_interpreted_stack){0});
    }
    stop->reason = thread->stop;
    return thread->stop == USP_STOP_COMPLETE
               ? "The report lists the stack up to the start of its thread."
               : "The report lists no more frames, and holds no memory to find them in.";
}

/* False if the thread has no registers. */
static bool print_frames(const usp_target *target, uint32_t index, const usp_thread_details *thread,
                         usp_stop *stop) {
    usp_space *space = usp_target_space(target);
    usp_registers registers;
    usp_walk_options options = walk_options();
    usp_cursor cursor;
    if (usp_target_thread_start(target, index, &registers, &options) != USP_OK ||
        usp_cursor_init(&cursor, space, &registers, &options) != USP_OK)
        return false;
    usp_interpreted_stack interpreted = {.size = sizeof interpreted};
    usp_target_interpreted(target, index, &interpreted);
    for (uint64_t count = 1;; count++) {
        usp_cursor callee = cursor;
        bool has_caller = usp_cursor_step(&cursor) == USP_STOP_NONE;
        print_frame(space, &callee, has_caller ? &cursor : NULL, count - 1, thread, &interpreted);
        usp_frame last;
        usp_cursor_frame(&callee, &last);
        if (!has_caller) {
            usp_cursor_stop(&cursor, stop);
            return true;
        }
        if (count == max_frames) {
            *stop = (usp_stop){.reason = USP_STOP_FRAME_LIMIT, .flags = last.flags, .pc = last.pc};
            return true;
        }
    }
}

static void print_thread_heading(const usp_thread_info *thread, bool has_crashed, uint32_t flags,
                                 const usp_interpreted_stack *interpreted) {
    bool is_goroutine = flags & USP_THREAD_IS_GOROUTINE;
    set_style(STYLE_HEADING);
    if (is_goroutine)
        printf("\n%s", thread->name);
    else
        printf("\nThread %" PRIu64, thread->id);
    if (*thread->name && !is_goroutine) {
        printf(" \"");
        write_text(stdout, thread->name);
        printf("\"");
    }
    print_styled(STYLE_BAD, has_crashed ? " (crashed)" : "");
    print_styled(STYLE_FAINT, flags & USP_THREAD_WROTE_DUMP ? " (wrote the dump)" : "");
    printf("%s\n", interpreted->flags & USP_INTERPRETED_HOLDS_LOCK ? " (holds the GIL)" : "");
    if (interpreted->problem)
        printf("       No interpreted frames: %s.\n", interpreted->problem);
}

static void print_thread(const usp_target *target, uint32_t index, bool has_crashed) {
    usp_thread_info thread = {.size = sizeof thread};
    usp_target_thread(target, index, &thread);
    usp_thread_details details = thread_details_of(target, index);
    usp_interpreted_stack interpreted = {.size = sizeof interpreted};
    usp_target_interpreted(target, index, &interpreted);
    if (wants_json()) {
        json_open(NULL, '{');
        json_number("id", thread.id);
        json_string("name", thread.name);
        if (details.flags & USP_THREAD_WROTE_DUMP)
            json_bool("wrote_dump", true);
        if (details.flags & USP_THREAD_HAS_LAST_ERROR)
            json_number("last_error", details.last_error);
        if (details.flags & USP_THREAD_IS_GOROUTINE)
            json_bool("goroutine", true);
        if (interpreted.flags & USP_INTERPRETED_HOLDS_LOCK)
            json_bool("holds_gil", true);
        json_string("interpreted_problem", interpreted.problem);
        json_open("frames", '[');
    } else {
        print_thread_heading(&thread, has_crashed, details.flags, &interpreted);
    }
    char detail[2048];
    usp_stop stop = {.reason = USP_STOP_MEMORY_UNREADABLE};
    if (details.stop)
        (void)snprintf(detail, sizeof detail, "%s",
                       print_listed_frames(target, index, &details, &stop));
    else if (print_frames(target, index, &details, &stop))
        usp_stop_describe(usp_target_space(target), &stop, detail, sizeof detail);
    else
        (void)snprintf(detail, sizeof detail, "The thread has no registers: %s.",
                       *thread.problem ? thread.problem : "they lack a pc or sp");
    if (wants_json()) {
        json_close(']');
        json_string("stop", usp_stop_reason_name(stop.reason));
        json_string("stop_detail", detail);
        json_close('}');
        return;
    }
    bool is_complete = stop.reason == USP_STOP_COMPLETE;
    printf("       ");
    print_styled(is_complete ? STYLE_GOOD : STYLE_DOUBTFUL, usp_stop_reason_name(stop.reason));
    printf("%s", is_complete ? "" : ": ");
    write_text(stdout, is_complete ? "" : detail);
    putchar('\n');
}

static void print_module_fields(const usp_module_info *module) {
    json_string("name", module->name);
    json_string("path", module->path);
    json_hex("base", module->base);
    json_hex("size", module->length);
    json_string("id", module->debug_id);
    json_string("code_id", module->code_id);
}

static void print_modules_json(const usp_target *target, const usp_target_info *info) {
    uint32_t annotation = 0;
    print_annotations_json(target, -1, &annotation);
    json_open("modules", '[');
    for (uint32_t i = 0; i < info->module_count; i++) {
        usp_module_info module = describe(usp_target_module(target, i));
        json_open(NULL, '{');
        print_module_fields(&module);
        json_string("debug_file", module.debug_file);
        json_string("version", usp_target_module_version(target, i));
        print_annotations_json(target, (int32_t)i, &annotation);
        print_module_symbols_json(usp_target_module(target, i));
        json_close('}');
    }
    json_close(']');
    if (!info->unloaded_module_count)
        return;
    json_open("unloaded_modules", '[');
    usp_module_info module = {.size = sizeof module};
    for (uint32_t i = 0; usp_target_unloaded_module(target, i, &module) == USP_OK; i++) {
        json_open(NULL, '{');
        print_module_fields(&module);
        json_close('}');
    }
    json_close(']');
}

/* Leaves the object open. */
static void print_json(const char *source, const usp_target *target, const usp_target_info *info) {
    json_open(NULL, '{');
    json_string("source", source);
    json_string("os", info->os ? usp_os_name(info->os) : NULL);
    json_string("cpu", usp_cpu_name(info->cpu));
    if (info->pid)
        json_number("pid", info->pid);
    if (info->pause_ns)
        json_number("pause_ns", info->pause_ns);
    if (info->crashed_thread >= 0)
        json_number("crashed_thread", (uint64_t)info->crashed_thread);
    print_details_json(target, info);
    json_open("threads", '[');
    for (uint32_t i = 0; i < info->thread_count; i++)
        print_thread(target, i, false);
    json_close(']');
    /* After the threads, since the walks are what loads the modules. */
    print_modules_json(target, info);
    if (info->warning_count) {
        json_open("warnings", '[');
        for (uint32_t i = 0; i < info->warning_count; i++)
            json_string(NULL, usp_target_warning(target, i));
        json_close(']');
    }
}

static void print_text(const char *source, const usp_target *target, const usp_target_info *info) {
    static bool follows_another;
    printf("%s", follows_another ? "\n" : "");
    follows_another = true;
    print_styled(STYLE_HEADING, source);
    printf(": %s %s, %" PRIu32 " thread%s", usp_os_name(info->os), usp_cpu_name(info->cpu),
           info->thread_count, info->thread_count == 1 ? "" : "s");
    if (info->pause_ns)
        printf(", paused for %.2f ms", (double)info->pause_ns / 1e6);
    putchar('\n');
    print_details_text(target, info);
    for (uint32_t i = 0; i < info->warning_count; i++) {
        print_styled(STYLE_DOUBTFUL, "Warning: ");
        write_text(stdout, usp_target_warning(target, i));
        putchar('\n');
    }
    if (info->crashed_thread >= 0)
        print_thread(target, (uint32_t)info->crashed_thread, true);
    for (uint32_t i = 0; i < info->thread_count; i++)
        if (i != (uint32_t)info->crashed_thread)
            print_thread(target, i, false);
}

bool print_target(const char *source, const usp_target *target) {
    usp_target_info info = {.size = sizeof info};
    usp_target_describe(target, &info);
    if (wants_breakpad())
        print_breakpad(target, &info, walk_options(), max_frames);
    else
        (wants_json() ? print_json : print_text)(source, target, &info);
    forget_repeated_names();
    usp_error error;
    bool is_sound = usp_target_check(target, &error) == USP_OK;
    if (wants_json()) {
        json_string("error", is_sound ? NULL : error.message);
        json_close('}');
    } else if (!is_sound) {
        report_error(error.message);
    }
    if (!wants_json() || wants_explanation()) /* In JSON each module has its own problem. */
        for (uint32_t i = 0; i < info.module_count; i++)
            report_module_symbols(usp_target_module(target, i));
    return is_sound;
}

void print_failure(const char *source, const usp_error *error) {
    if (!wants_json()) {
        report_error(error->message);
        return;
    }
    json_open(NULL, '{');
    json_string("source", source);
    json_string("error", error->message);
    json_close('}');
}
