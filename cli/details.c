#include "details.h"

#include "json.h"
#include "output.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

usp_target_details details_of(const usp_target *target) {
    usp_target_details details = {.size = sizeof details};
    usp_target_get_details(target, &details);
    return details;
}

usp_thread_details thread_details_of(const usp_target *target, uint32_t index) {
    usp_thread_details details = {.size = sizeof details};
    usp_target_thread_details(target, index, &details);
    return details;
}

static void json_known(const char *key, uint64_t number) {
    if (number)
        json_number(key, number);
}

static bool has_uptime(const usp_target_details *details) {
    return details->start_time && details->time >= details->start_time;
}

static void print_crash_json(const usp_target_info *info, const usp_target_details *details) {
    json_open("crash", '{');
    json_string("reason", info->crash_reason);
    if (info->flags & USP_TARGET_HAS_CRASH_ADDRESS)
        json_hex("address", info->crash_address);
    json_close('}');
    if (!(details->flags & USP_DETAILS_HAS_CODE))
        return;
    json_open("exception", '{');
    json_hex("code", details->code);
    if (details->flags & USP_DETAILS_HAS_SUBCODE)
        json_signed("subcode", details->subcode);
    json_string("subcode_name", details->subcode_name);
    if (details->parameter_count) {
        json_open("parameters", '[');
        for (uint32_t i = 0; i < details->parameter_count; i++)
            json_hex(NULL, details->parameters[i]);
        json_close(']');
    }
    json_close('}');
}

static void print_handles_json(const usp_target *target) {
    usp_handle_info info = {.size = sizeof info};
    uint32_t count = 0;
    for (; usp_target_handle(target, count, &info) == USP_OK; count++) {
        if (!count)
            json_open("handles", '[');
        json_open(NULL, '{');
        json_hex("handle", info.handle);
        json_string("type", info.type);
        json_string("name", info.name);
        json_close('}');
    }
    if (count)
        json_close(']');
}

void print_details_json(const usp_target *target, const usp_target_info *info) {
    usp_target_details details = details_of(target);
    if (info->flags & USP_TARGET_CRASHED)
        print_crash_json(info, &details);
    if (*details.assertion) {
        json_open("assertion", '{');
        json_string("expression", details.assertion);
        json_string("function", details.assertion_function);
        json_string("file", details.assertion_file);
        json_known("line", details.assertion_line);
        json_close('}');
    }
    json_string("os_version", details.os_version);
    json_string("cpu_info", details.cpu_info);
    json_known("cpu_count", details.cpu_count);
    if (details.cpu_microcode)
        json_hex("cpu_microcode", details.cpu_microcode);
    json_string("gpu", details.gpu);
    json_string("command", details.command);
    json_known("time", details.time);
    json_known("start_time", details.start_time);
    if (has_uptime(&details))
        json_number("uptime", details.time - details.start_time);
    json_known("mapping_count", details.mapping_count);
    if (details.main_module >= 0)
        json_number("main_module", (uint64_t)details.main_module);
    print_handles_json(target);
}

void print_annotations_json(const usp_target *target, int32_t module, uint32_t *next) {
    const char *group = NULL;
    usp_annotation note = {.size = sizeof note};
    for (; usp_target_annotation(target, *next, &note) == USP_OK && note.module == module;
         ++*next) {
        if (!group || strcmp(group, note.group) != 0) {
            if (group)
                json_close('}');
            json_open(group = note.group, '{');
        }
        json_any_string(note.key, note.value);
    }
    if (group)
        json_close('}');
}

static void print_part(const char *before, const char *text) {
    if (!*text)
        return;
    (void)fputs(before, stdout);
    write_text(stdout, text);
}

static void print_line(const char *label, const char *text) {
    print_part(label, text);
    if (*text)
        putchar('\n');
}

static void print_crash_text(const usp_target_info *info, const usp_target_details *details) {
    printf("Crash: ");
    print_styled(STYLE_BAD,
                 *info->crash_reason ? info->crash_reason : "its reason is not recorded");
    if (!strstr(info->crash_reason, details->subcode_name))
        print_part(", ", details->subcode_name);
    if (info->flags & USP_TARGET_HAS_CRASH_ADDRESS)
        printf(" at 0x%" PRIx64, info->crash_address);
    putchar('\n');
}

static void print_time(const usp_target_details *details) {
    time_t seconds = (time_t)details->time;
    const struct tm *parts = details->time ? gmtime(&seconds) : NULL;
    char text[64];
    if (!parts || !strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S UTC", parts))
        return;
    printf("Time: %s", text);
    if (has_uptime(details))
        printf(", %" PRIu64 " s after the start", details->time - details->start_time);
    putchar('\n');
}

static void print_annotations_text(const usp_target *target) {
    usp_annotation note = {.size = sizeof note};
    for (uint32_t i = 0; usp_target_annotation(target, i, &note) == USP_OK; i++) {
        if (strcmp(note.group, "limits") == 0 || strcmp(note.key, "writer_errors") == 0)
            continue; /* Too long for a first look. */
        usp_module_info module = {.size = sizeof module, .name = ""};
        if (note.module >= 0)
            usp_module_describe(usp_target_module(target, (uint32_t)note.module), &module);
        print_styled(STYLE_FAINT, note.group);
        print_part(" of ", module.name);
        print_part(": ", note.key);
        print_part(" = ", note.value);
        putchar('\n');
    }
}

void print_details_text(const usp_target *target, const usp_target_info *info) {
    usp_target_details details = details_of(target);
    if (info->flags & USP_TARGET_CRASHED)
        print_crash_text(info, &details);
    if (*details.assertion) {
        print_part("Assertion: ", details.assertion);
        print_part(" in ", details.assertion_function);
        print_part(" at ", details.assertion_file);
        printf(details.assertion_line ? ":%" PRIu32 "\n" : "\n", details.assertion_line);
    }
    print_line("Command: ", details.command);
    if (details.main_module >= 0)
        print_line("Version: ", usp_target_module_version(target, (uint32_t)details.main_module));
    print_line("OS version: ", details.os_version);
    if (details.cpu_count) {
        printf("CPUs: %" PRIu32, details.cpu_count);
        print_part(", ", details.cpu_info);
        putchar('\n');
    }
    print_line("GPU: ", details.gpu);
    print_time(&details);
    print_annotations_text(target);
}
