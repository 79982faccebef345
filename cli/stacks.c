#include "stacks.h"

#include "json.h"
#include "names.h"
#include "output.h"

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

static void print_registers(const usp_cursor *cursor) {
    usp_registers registers;
    usp_cursor_registers(cursor, &registers);
    if (wants_json())
        json_open("registers", '{');
    for (uint32_t i = 0, shown = 0; i < COUNT(registers.value); i++) {
        const char *name = usp_register_name(registers.cpu, i);
        if (!(registers.known >> i & 1))
            continue;
        if (wants_json())
            json_hex(name, registers.value[i]);
        else
            printf("%s %4s=0x%-16" PRIx64, shown++ % 4 ? "" : "\n       ", name,
                   registers.value[i]);
    }
    if (wants_json())
        json_close('}');
}

static void print_frame_json(const usp_frame *frame, usp_module *module) {
    json_hex("pc", frame->pc);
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

/* `caller` is NULL for the last frame. */
static void print_frame(usp_space *space, const usp_cursor *cursor, const usp_cursor *caller,
                        uint64_t number) {
    enum { MODULE_COLUMN = 38 };
    usp_frame frame, caller_frame;
    usp_cursor_frame(cursor, &frame);
    usp_module *module =
        usp_space_module_at(space, frame.pc - (frame.flags & USP_FRAME_AFTER_CALL));
    frame_names names;
    name_frame(&names, module, &frame);
    if (caller) {
        usp_cursor_frame(caller, &caller_frame);
        name_tail_calls(&names, space, &frame, &caller_frame);
    }
    if (wants_json()) {
        json_open(NULL, '{');
        print_frame_json(&frame, module);
        print_names_json(&names);
    } else {
        print_names_text(&names, MODULE_COLUMN + print_frame_text(number, &frame, module) + 2);
    }
    if (show_registers)
        print_registers(cursor);
    if (wants_json())
        json_close('}');
    else
        putchar('\n');
    usp_module_release(module);
}

/* False if the thread has no registers. */
static bool print_frames(const usp_target *target, uint32_t index, usp_stop *stop) {
    usp_space *space = usp_target_space(target);
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options};
    options.flags = (no_scan ? USP_WALK_NO_SCAN : 0U) | (no_analysis ? USP_WALK_NO_ANALYSIS : 0U);
    usp_cursor cursor;
    if (usp_target_thread_start(target, index, &registers, &options) != USP_OK ||
        usp_cursor_init(&cursor, space, &registers, &options) != USP_OK)
        return false;
    for (uint64_t count = 1;; count++) {
        usp_cursor callee = cursor;
        bool has_caller = usp_cursor_step(&cursor) == USP_STOP_NONE;
        print_frame(space, &callee, has_caller ? &cursor : NULL, count - 1);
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

static void print_thread_heading(const usp_thread_info *thread, bool has_crashed) {
    set_style(STYLE_HEADING);
    printf("\nThread %" PRIu64, thread->id);
    if (*thread->name) {
        printf(" \"");
        write_text(stdout, thread->name);
        printf("\"");
    }
    print_styled(STYLE_BAD, has_crashed ? " (crashed)" : "");
    putchar('\n');
}

static void print_thread(const usp_target *target, uint32_t index, bool has_crashed) {
    usp_thread_info thread = {.size = sizeof thread};
    usp_target_thread(target, index, &thread);
    if (wants_json()) {
        json_open(NULL, '{');
        json_number("id", thread.id);
        json_string("name", thread.name);
        json_open("frames", '[');
    } else {
        print_thread_heading(&thread, has_crashed);
    }
    char detail[2048];
    usp_stop stop = {.reason = USP_STOP_MEMORY_UNREADABLE};
    if (print_frames(target, index, &stop))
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
    json_open("modules", '[');
    for (uint32_t i = 0; i < info->module_count; i++) {
        usp_module_info module = describe(usp_target_module(target, i));
        json_open(NULL, '{');
        print_module_fields(&module);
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
    if (info->flags & USP_TARGET_CRASHED) {
        json_open("crash", '{');
        json_string("reason", info->crash_reason);
        if (info->flags & USP_TARGET_HAS_CRASH_ADDRESS)
            json_hex("address", info->crash_address);
        json_close('}');
    }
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
    if (info->flags & USP_TARGET_CRASHED) {
        printf("Crash: ");
        print_styled(STYLE_BAD, info->crash_reason);
        if (info->flags & USP_TARGET_HAS_CRASH_ADDRESS)
            printf(" at 0x%" PRIx64, info->crash_address);
        putchar('\n');
    }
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
    (wants_json() ? print_json : print_text)(source, target, &info);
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
