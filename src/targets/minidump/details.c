/* What a minidump says of the machine and the process. */
#include "base/match.h"
#include "base/text.h"
#include "base/utf16.h"
#include "targets/minidump/source.h"

char *usp_minidump_text(const usp_minidump *dump, usp_stream_kind kind) {
    enum { LONGEST = 32 << 20 };
    usp_span bytes = usp_minidump_stream(dump, kind).bytes;
    return bytes.size ? usp_decode_text(usp_span_clip(bytes, 0, LONGEST)) : NULL;
}

/* Breakpad gives Linux the version 0.0.0, and "Linux 5.4.0 #1 SMP x86_64" as its service pack. */
static void read_os_version(usp_target *target, const usp_minidump *dump, const uint8_t *system) {
    uint32_t major = usp_load32(system + 8), minor = usp_load32(system + 12);
    uint32_t build = usp_load32(system + 16);
    const char *extra =
        usp_minidump_string(dump, &(usp_minidump_list){0}, usp_load32(system + 24), &target->arena);
    if (!extra)
        return;
    const char *end = extra + strlen(extra);
    char version[512];
    usp_text text = usp_text_in(version, sizeof version);
    if (major || minor || build) {
        usp_text_add(&text, "%u.%u.%u ", major, minor, build);
    } else if (usp_match(&extra, "Linux ")) {
        const char *machine = usp_find_last(extra, end, " ");
        end = machine ? machine : end;
    }
    usp_text_add(&text, "%.*s", (int)(end - extra), extra);
    usp_span trimmed = usp_trimmed(version, version + strlen(version));
    target->details.os_version = usp_arena_text(&target->arena, trimmed.data, trimmed.size);
}

static void read_cpu(usp_target *target, const uint8_t *system) {
    enum { X86 = 0, X86_64 = 9, X86_ON_64 = 10, VENDOR = 32, VENDOR_SIZE = 12 };
    uint16_t processor = usp_load16(system), revision = usp_load16(system + 4);
    target->details.cpu_count = system[6];
    if (processor != X86 && processor != X86_64 && processor != X86_ON_64)
        return;
    char info[64];
    usp_text text = usp_text_in(info, sizeof info);
    /* For x86-64, Windows puts bits of features there, where Breakpad has the vendor still. */
    size_t letters = 0;
    while (letters < VENDOR_SIZE && system[VENDOR + letters] >= ' ' &&
           system[VENDOR + letters] < 127)
        letters++;
    if (letters == VENDOR_SIZE)
        usp_text_add(&text, "%.12s ", (const char *)system + VENDOR);
    usp_text_add(&text, "family %u model %u stepping %u", usp_load16(system + 2), revision >> 8,
                 revision & 0xff);
    target->details.cpu_info = usp_arena_string(&target->arena, info);
}

static void read_times(usp_target *target, const usp_minidump *dump) {
    enum { HAS_TIMES = 2 };
    usp_span misc = usp_minidump_stream(dump, USP_STREAM_MISC).bytes;
    target->details.time = usp_load32(dump->file.data + 20);
    if (misc.size >= 16 && (usp_load32(misc.data + 4) & HAS_TIMES))
        target->details.start_time = usp_load32(misc.data + 12);
}

static const char *take_name(usp_target *target, usp_reader *reader) {
    usp_reader field = {.span = usp_read_span(reader, 256)};
    return usp_arena_utf16(&target->arena, usp_read_utf16(&field));
}

/* A release build of the C runtime tells only which kind of check failed. */
static void read_assertion(usp_target *target, const usp_minidump *dump) {
    enum { INVALID_PARAMETER = 1, PURE_CALL = 2 };
    usp_reader reader = {.span = usp_minidump_stream(dump, USP_STREAM_ASSERTION).bytes};
    if (!reader.span.size)
        return;
    usp_target_details *details = &target->details;
    details->assertion = take_name(target, &reader);
    details->assertion_function = take_name(target, &reader);
    details->assertion_file = take_name(target, &reader);
    details->assertion_line = usp_read32(&reader);
    uint32_t kind = usp_read32(&reader);
    if (details->assertion && !*details->assertion)
        details->assertion = kind == INVALID_PARAMETER
                                 ? "Invalid parameter passed to library function"
                             : kind == PURE_CALL ? "Pure virtual function called"
                                                 : "";
}

static void read_handles(usp_target *target, const usp_minidump *dump) {
    usp_minidump_list list = usp_minidump_sized_list(dump, USP_STREAM_HANDLES, 16);
    usp_minidump_warn_if_cut(target, &list, "handles");
    for (size_t i = 0; i < list.count; i++) {
        const uint8_t *entry = usp_minidump_item(&list, i);
        usp_handle_info info = {
            .handle = usp_load64(entry),
            .type = usp_minidump_string(dump, &list, usp_load32(entry + 8), &target->arena),
            .name = usp_minidump_string(dump, &list, usp_load32(entry + 12), &target->arena)};
        if (!info.type || !info.name || !usp_vector_push(&target->handles, info))
            return;
    }
}

static void mark_threads(usp_target *target, const usp_minidump *dump) {
    enum { HAS_WRITER = 1, HAS_REQUESTER = 2 };
    usp_reader reader = {.span = usp_minidump_stream(dump, USP_STREAM_BREAKPAD).bytes};
    uint32_t valid = usp_read32(&reader), writer = usp_read32(&reader);
    uint32_t requester = usp_read32(&reader);
    for (size_t i = 0; !reader.problem && i < target->threads.count; i++) {
        usp_thread *thread = &target->threads.items[i];
        if ((valid & HAS_WRITER) && thread->id == writer)
            thread->details.flags |= USP_THREAD_WROTE_DUMP;
        if ((valid & HAS_REQUESTER) && thread->id == requester)
            thread->details.flags |= USP_THREAD_REQUESTED_DUMP;
    }
}

static void read_linux_files(usp_target *target, const usp_minidump *dump) {
    char *cpu = usp_minidump_text(dump, USP_STREAM_LINUX_CPU);
    const char *at = cpu ? strstr(cpu, "\nmicrocode") : NULL;
    if (at && (at = strchr(at, ':')) && usp_match(&at, ": "))
        usp_match_0x(&at, &target->details.cpu_microcode);
    usp_free(cpu);

    char *maps = usp_minidump_text(dump, USP_STREAM_LINUX_MAPS);
    for (char *rest = maps, *line; maps && (line = usp_next_line(&rest));)
        target->details.mapping_count += *line != 0;
    usp_free(maps);

    char *command = usp_minidump_text(dump, USP_STREAM_LINUX_COMMAND);
    if (!command)
        return;
    for (char *end = command; (end = strchr(end, '\n'));)
        *end = ' ';
    usp_span words = usp_trimmed(command, command + strlen(command));
    target->details.command = usp_arena_text(&target->arena, words.data, words.size);
    usp_free(command);
}

void usp_minidump_add_details(usp_target *target, const usp_minidump *dump) {
    enum { SYSTEM_SIZE = 56 };
    usp_span system = usp_minidump_stream(dump, USP_STREAM_SYSTEM).bytes;
    if (system.size >= SYSTEM_SIZE) {
        read_os_version(target, dump, system.data);
        read_cpu(target, system.data);
    }
    target->details.main_module = target->modules.count ? 0 : -1;
    read_times(target, dump);
    read_assertion(target, dump);
    read_handles(target, dump);
    mark_threads(target, dump);
    read_linux_files(target, dump);
}
