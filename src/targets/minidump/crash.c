/* What an exception record means, in each system's own words. */
#include "base/text.h"
#include "targets/crash_names.h"
#include "targets/minidump/source.h"

static void add_name(usp_text *text, const char *name, uint32_t number) {
    if (text->length)
        usp_text_add(text, " / ");
    if (name)
        usp_text_add(text, "%s", name);
    else
        usp_text_add(text, "0x%08x", number);
}

static void set_subcode(usp_target_details *crash, uint32_t subcode, const char *name) {
    crash->flags |= USP_DETAILS_HAS_SUBCODE;
    crash->subcode = subcode;
    crash->subcode_name = name;
}

/* May replace the address of the instruction with that of the data. */
static void describe_windows(usp_text *text, usp_target_details *crash, uint64_t *address) {
    const uint32_t access_violation = 0xc0000005, in_page_error = 0xc0000006,
                   fast_fail = 0xc0000409;
    uint32_t first = (uint32_t)crash->parameters[0];
    add_name(text, usp_windows_exception_name(crash->code), crash->code);
    if ((crash->code == access_violation || crash->code == in_page_error) &&
        crash->parameter_count >= 2) {
        set_subcode(crash, first, usp_windows_access_name(first));
        *address = crash->parameters[1];
    } else if (crash->code == fast_fail && crash->parameter_count >= 1) {
        set_subcode(crash, first, usp_fast_fail_name(first));
    }
    if (crash->flags & USP_DETAILS_HAS_SUBCODE)
        add_name(text, crash->subcode_name, first);
}

static void describe_mach(usp_text *text, usp_target_details *crash, usp_cpu cpu, uint32_t code) {
    enum { BAD_ACCESS = 1, SOFTWARE = 5 };
    add_name(text, usp_mach_exception_name(crash->code), crash->code);
    set_subcode(crash, code, usp_mach_code_name(cpu, crash->code, code));
    if (crash->subcode_name || crash->code == BAD_ACCESS || crash->code == SOFTWARE)
        add_name(text, crash->subcode_name, code);
}

bool usp_minidump_describe_crash(usp_target *target,
                                 const uint8_t record[USP_EXCEPTION_RECORD_SIZE]) {
    usp_target_details *crash = &target->details;
    /* Writers extend the sign of a 32-bit address. */
    uint64_t mask = usp_word_mask(usp_arch_for(target->info.cpu));
    uint32_t flags = usp_load32(record + 4);
    uint64_t address = usp_load64(record + 16) & mask;
    crash->flags |= USP_DETAILS_HAS_CODE;
    crash->code = usp_load32(record);
    crash->parameter_count =
        (uint32_t)usp_min(usp_load32(record + 24), USP_COUNT(crash->parameters));
    for (size_t i = 0; i < crash->parameter_count; i++)
        crash->parameters[i] = usp_load64(record + 32 + 8 * i) & mask;

    usp_os os = target->info.os;
    bool is_linux = os == USP_OS_LINUX || os == USP_OS_ANDROID;
    if (is_linux && crash->code != UINT32_MAX) {
        if (flags)
            usp_target_set_signal(target, crash->code, (int32_t)flags, address);
        else /* Older versions of Breakpad leave out si_code. */
            usp_target_set_bare_signal(target, crash->code, address);
        return target->info.crash_reason != NULL;
    }
    char reason[128];
    usp_text text = usp_text_in(reason, sizeof reason);
    if (is_linux)
        usp_text_add(&text, "dump requested");
    else if (os == USP_OS_MACOS || os == USP_OS_IOS)
        describe_mach(&text, crash, target->info.cpu, flags);
    else
        describe_windows(&text, crash, &address);
    target->info.crash_address = address;
    target->info.flags |= USP_TARGET_CRASHED | USP_TARGET_HAS_CRASH_ADDRESS;
    target->info.crash_reason = usp_arena_string(&target->arena, reason);
    return target->info.crash_reason != NULL;
}
