#include "breakpad.h"

#include "details.h"
#include "names.h"
#include "output.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Breakpad drops the characters that would end a field or a line. */
static void print_piece(const char *text, size_t length) {
    char clean[4096];
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '|' && text[i] != '\n')
            clean[kept++] = text[i];
        bool is_inside_letter = i + 1 < length && (text[i + 1] & 0xc0) == 0x80;
        if (i + 1 == length || kept + 1 == sizeof clean ||
            (kept + 8 > sizeof clean && !is_inside_letter)) {
            clean[kept] = '\0';
            write_text(stdout, clean);
            kept = 0;
        }
    }
}

static void print_field(const char *text) {
    putchar('|');
    print_piece(text, text ? strlen(text) : 0);
}

static void print_system(const usp_target_info *info, const usp_target_details *details) {
    static const char *const systems[] = {[USP_OS_LINUX] = "Linux",
                                          [USP_OS_ANDROID] = "Android",
                                          [USP_OS_WINDOWS] = "Windows NT",
                                          [USP_OS_MACOS] = "Mac OS X",
                                          [USP_OS_IOS] = "iOS"};
    printf("OS");
    print_field(info->os < COUNT(systems) ? systems[info->os] : NULL);
    print_field(details->os_version);
    printf("\nCPU");
    print_field(info->cpu == USP_CPU_X86_64 ? "amd64" : usp_cpu_name(info->cpu));
    /* It leaves the vendor out for x86-64. */
    const char *family = strstr(details->cpu_info, "family");
    print_field(info->cpu == USP_CPU_X86_64 && family ? family : details->cpu_info);
    printf("|%" PRIu32 "\nGPU", details->cpu_count);
    const char *gpu = details->gpu;
    for (unsigned i = 0; i < 3; i++) {
        size_t length = strcspn(gpu, "|");
        putchar('|');
        print_piece(gpu, length);
        gpu += length + (gpu[length] != '\0');
    }
    putchar('\n');
}

static void print_reason(const usp_target_info *info) {
    const char *reason = info->crash_reason, *slash = strstr(reason, " / ");
    putchar('|');
    if (slash && strstr(slash, "FAST_FAIL_")) {
        (void)fputs(slash + 3, stdout);
    } else if (slash && info->os == USP_OS_WINDOWS) {
        printf("%.*s_%s", (int)(slash - reason), reason, slash + 3);
    } else {
        print_piece(reason, strlen(reason));
    }
}

static void print_crash(const usp_target_info *info, const usp_target_details *details,
                        int32_t thread) {
    printf("Crash");
    if (info->flags & USP_TARGET_CRASHED) {
        print_reason(info);
        printf("|0x%" PRIx64 "|", info->crash_address);
    } else {
        print_field(*details->assertion ? details->assertion : "No crash");
        printf("||");
    }
    printf(thread < 0 ? "\n" : "%" PRId32 "\n", thread);
}

static usp_module_info describe(const usp_module *module) {
    usp_module_info info = {.size = sizeof info};
    if (module)
        usp_module_describe(module, &info);
    return info;
}

static void print_module(const usp_target *target, uint32_t index, bool is_main) {
    usp_module_info module = describe(usp_target_module(target, index));
    printf("Module");
    print_field(module.name);
    print_field(usp_target_module_version(target, index));
    print_field(module.debug_file);
    print_field(*module.debug_id || module.format == USP_FORMAT_PE
                    ? module.debug_id
                    : "000000000000000000000000000000000");
    printf("|0x%08" PRIx64 "|0x%08" PRIx64 "|%d\n", module.base, module.base + module.length - 1,
           is_main);
}

/* Breakpad prints x86's return addresses as they are. On other CPUs it goes back by an instruction,
 * from an address that still has ARM's Thumb bit. */
static uint64_t printed_address(usp_cpu cpu, const usp_frame *frame) {
    uint64_t back = cpu == USP_CPU_ARM ? 2 : cpu == USP_CPU_ARM64 || cpu == USP_CPU_RISCV64 ? 4 : 0;
    return frame->pc + frame->mode_bits - (frame->flags & USP_FRAME_AFTER_CALL ? back : 0);
}

/* Each inlined call is a frame of its own. The offset is from the start of the line, or else of the
 * function, or else of the module. Returns the next frame's number. */
static uint64_t print_frame(uint32_t thread, uint64_t number, const frame_names *names,
                            const usp_frame *frame, usp_cpu cpu) {
    uint64_t address = printed_address(cpu, frame);
    uint64_t named = frame->pc - (frame->flags & USP_FRAME_AFTER_CALL);
    usp_module_info module = describe(names->module);
    const usp_symbol *function = names->count ? &names->symbols[names->count - 1] : NULL;
    bool has_name = function && function->function && !(function->flags & USP_SYMBOL_UNNAMED);
    for (size_t i = 0; i < (has_name ? names->count : 1); i++) {
        const usp_symbol *symbol = has_name ? &names->symbols[i] : &(usp_symbol){0};
        printf("%" PRIu32 "|%" PRIu64, thread, number++);
        print_field(module.name);
        print_field(symbol->function);
        print_field(symbol->file);
        uint64_t line_start = named - symbol->line_offset;
        if (symbol->file)
            printf("|%" PRIu32 "|0x%" PRIx64 "\n", symbol->line,
                   address > line_start ? address - line_start : 0);
        else
            printf("||0x%" PRIx64 "\n", address - module.base - (has_name ? function->start : 0));
    }
    return number;
}

static void print_thread(const usp_target *target, uint32_t index, uint32_t shown,
                         usp_walk_options walk, uint64_t max_frames) {
    usp_thread_details listed = thread_details_of(target, index);
    usp_space *space = usp_target_space(target);
    usp_registers registers;
    usp_cursor cursor;
    usp_frame frame;
    frame_names names;
    uint64_t number = 0;
    for (size_t i = 0; i < listed.frame_count && (!max_frames || i < max_frames); i++) {
        name_listed_frame(&names, &listed.frames[i], &frame);
        number = print_frame(shown, number, &names, &frame, usp_space_cpu(space));
    }
    if (listed.stop || usp_target_thread_start(target, index, &registers, &walk) != USP_OK ||
        usp_cursor_init(&cursor, space, &registers, &walk) != USP_OK)
        return;
    uint64_t count = 0;
    do {
        usp_cursor_frame(&cursor, &frame);
        usp_module *module =
            usp_space_module_at(space, frame.pc - (frame.flags & USP_FRAME_AFTER_CALL));
        name_frame(&names, module, &frame);
        number = print_frame(shown, number, &names, &frame, usp_space_cpu(space));
        usp_module_release(module);
    } while (++count != max_frames && usp_cursor_step(&cursor) == USP_STOP_NONE);
}

typedef struct {
    uint64_t base;
    uint32_t index;
} placed_module;

static int compare_bases(const void *left, const void *right) {
    const placed_module *a = left, *b = right;
    return a->base != b->base ? (a->base < b->base ? -1 : 1) : a->index < b->index ? -1 : 1;
}

static void print_modules(const usp_target *target, uint32_t count, int32_t main_module) {
    placed_module *all = calloc(count + 1, sizeof *all);
    if (!all) {
        report_error("out of memory");
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        all[i] = (placed_module){describe(usp_target_module(target, i)).base, i};
    qsort(all, count, sizeof *all, compare_bases);
    for (uint32_t i = 0; i < count; i++)
        print_module(target, all[i].index, all[i].index == (uint32_t)main_module);
    free(all);
}

/* The thread that wrote the dump is left out, and takes no number. */
static bool is_shown(const usp_target *target, const usp_target_info *info, uint32_t index) {
    return index == (uint32_t)info->crashed_thread ||
           !(thread_details_of(target, index).flags & USP_THREAD_WROTE_DUMP);
}

void print_breakpad(const usp_target *target, const usp_target_info *info, usp_walk_options walk,
                    uint64_t max_frames) {
    int32_t first = -1, first_number = -1;
    for (uint32_t i = 0, number = 0; i < info->thread_count;
         number += is_shown(target, info, i++)) {
        bool has_asked = thread_details_of(target, i).flags & USP_THREAD_REQUESTED_DUMP;
        if (info->crashed_thread < 0 ? has_asked && is_shown(target, info, i)
                                     : i == (uint32_t)info->crashed_thread) {
            first = (int32_t)i;
            first_number = (int32_t)number;
        }
    }
    usp_target_details details = details_of(target);
    print_system(info, &details);
    print_crash(info, &details, first_number);
    print_modules(target, info->module_count, details.main_module);
    putchar('\n');
    if (first >= 0)
        print_thread(target, (uint32_t)first, (uint32_t)first_number, walk, max_frames);
    for (uint32_t i = 0, number = 0; i < info->thread_count; number += is_shown(target, info, i++))
        if (i != (uint32_t)first && is_shown(target, info, i))
            print_thread(target, i, number, walk, max_frames);
    for (uint32_t i = 0; i < info->warning_count; i++)
        report_error(usp_target_warning(target, i));
}
