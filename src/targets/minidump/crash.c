/* What an exception record means, in each system's own words. */
#include "targets/minidump/source.h"

#include "base/text.h"

enum { LINUX_SIGBUS = 7, LINUX_SIGSEGV = 11 };

typedef struct {
    uint32_t code, flags;
    uint64_t address;
    size_t parameter_count;
    uint64_t parameters[3];
} exception;

typedef struct {
    uint32_t number;
    const char *name;
} named;

static const named windows_codes[] = {{0x0517a7ed, "simulated"},
                                      {0x40000015, "STATUS_FATAL_APP_EXIT"},
                                      {0x4000001f, "STATUS_WX86_BREAKPOINT"},
                                      {0x80000001, "EXCEPTION_GUARD_PAGE"},
                                      {0x80000002, "EXCEPTION_DATATYPE_MISALIGNMENT"},
                                      {0x80000003, "EXCEPTION_BREAKPOINT"},
                                      {0x80000004, "EXCEPTION_SINGLE_STEP"},
                                      {0xc0000005, "EXCEPTION_ACCESS_VIOLATION"},
                                      {0xc0000006, "EXCEPTION_IN_PAGE_ERROR"},
                                      {0xc0000008, "EXCEPTION_INVALID_HANDLE"},
                                      {0xc000000d, "STATUS_INVALID_PARAMETER"},
                                      {0xc0000017, "STATUS_NO_MEMORY"},
                                      {0xc000001d, "EXCEPTION_ILLEGAL_INSTRUCTION"},
                                      {0xc0000025, "EXCEPTION_NONCONTINUABLE_EXCEPTION"},
                                      {0xc0000026, "EXCEPTION_INVALID_DISPOSITION"},
                                      {0xc000008c, "EXCEPTION_ARRAY_BOUNDS_EXCEEDED"},
                                      {0xc000008d, "EXCEPTION_FLT_DENORMAL_OPERAND"},
                                      {0xc000008e, "EXCEPTION_FLT_DIVIDE_BY_ZERO"},
                                      {0xc000008f, "EXCEPTION_FLT_INEXACT_RESULT"},
                                      {0xc0000090, "EXCEPTION_FLT_INVALID_OPERATION"},
                                      {0xc0000091, "EXCEPTION_FLT_OVERFLOW"},
                                      {0xc0000092, "EXCEPTION_FLT_STACK_CHECK"},
                                      {0xc0000093, "EXCEPTION_FLT_UNDERFLOW"},
                                      {0xc0000094, "EXCEPTION_INT_DIVIDE_BY_ZERO"},
                                      {0xc0000095, "EXCEPTION_INT_OVERFLOW"},
                                      {0xc0000096, "EXCEPTION_PRIV_INSTRUCTION"},
                                      {0xc00000fd, "EXCEPTION_STACK_OVERFLOW"},
                                      {0xc0000194, "EXCEPTION_POSSIBLE_DEADLOCK"},
                                      {0xc0000374, "STATUS_HEAP_CORRUPTION"},
                                      {0xc0000409, "STATUS_STACK_BUFFER_OVERRUN"},
                                      {0xc0000417, "STATUS_INVALID_CRUNTIME_PARAMETER"},
                                      {0xc000041d, "STATUS_FATAL_USER_CALLBACK_EXCEPTION"},
                                      {0xc0000420, "STATUS_ASSERTION_FAILURE"},
                                      {0xc0000602, "STATUS_FAIL_FAST_EXCEPTION"},
                                      {0xe0000008, "out of memory"},
                                      {0xe0434352, "unhandled .NET exception"},
                                      {0xe06d7363, "unhandled C++ exception"},
                                      {0}};

static const named accesses[] = {{0, "READ"}, {1, "WRITE"}, {8, "EXEC"}, {0}};

static const named fast_fails[] = {{0, "FAST_FAIL_LEGACY_GS_VIOLATION"},
                                   {1, "FAST_FAIL_VTGUARD_CHECK_FAILURE"},
                                   {2, "FAST_FAIL_STACK_COOKIE_CHECK_FAILURE"},
                                   {3, "FAST_FAIL_CORRUPT_LIST_ENTRY"},
                                   {4, "FAST_FAIL_INCORRECT_STACK"},
                                   {5, "FAST_FAIL_INVALID_ARG"},
                                   {6, "FAST_FAIL_GS_COOKIE_INIT"},
                                   {7, "FAST_FAIL_FATAL_APP_EXIT"},
                                   {8, "FAST_FAIL_RANGE_CHECK_FAILURE"},
                                   {10, "FAST_FAIL_GUARD_ICALL_CHECK_FAILURE"},
                                   {14, "FAST_FAIL_INVALID_REFERENCE_COUNT"},
                                   {0}};

static const named mach_codes[] = {{1, "EXC_BAD_ACCESS"},
                                   {2, "EXC_BAD_INSTRUCTION"},
                                   {3, "EXC_ARITHMETIC"},
                                   {4, "EXC_EMULATION"},
                                   {5, "EXC_SOFTWARE"},
                                   {6, "EXC_BREAKPOINT"},
                                   {7, "EXC_SYSCALL"},
                                   {8, "EXC_MACH_SYSCALL"},
                                   {10, "EXC_CRASH"},
                                   {11, "EXC_RESOURCE"},
                                   {12, "EXC_GUARD"},
                                   {0x43507378, "simulated"},
                                   {0, "dump requested"},
                                   {0x43506e78, "uncaught NSException"},
                                   {0}};

static const named mach_accesses[] = {{1, "KERN_INVALID_ADDRESS"}, {2, "KERN_PROTECTION_FAILURE"},
                                      {10, "KERN_MEMORY_ERROR"},   {13, "EXC_I386_GPFLT"},
                                      {50, "KERN_CODESIGN_ERROR"}, {0x101, "EXC_ARM_DA_ALIGN"},
                                      {0x105, "EXC_ARM_PAC_FAIL"}, {0}};

static const named mach_software[] = {
    {0x10000, "SIGSYS"}, {0x10001, "SIGPIPE"}, {0x10002, "SIGABRT"}, {0x10003, "SIGKILL"}, {0}};

static void add_name(usp_text *text, const named *names, uint32_t number) {
    while (names->name && names->number != number)
        names++;
    if (text->length)
        usp_text_add(text, " / ");
    if (names->name)
        usp_text_add(text, "%s", names->name);
    else
        usp_text_add(text, "0x%08x", number);
}

/* Each may replace the address of the instruction with that of the data. */

static void describe_windows(usp_text *text, exception *crash) {
    add_name(text, windows_codes, crash->code);
    if ((crash->code == 0xc0000005 || crash->code == 0xc0000006) && crash->parameter_count >= 2) {
        add_name(text, accesses, (uint32_t)crash->parameters[0]);
        crash->address = crash->parameters[1];
    } else if (crash->code == 0xc0000409 && crash->parameter_count >= 1) {
        add_name(text, fast_fails, (uint32_t)crash->parameters[0]);
    }
}

static void describe_mach(usp_text *text, const exception *crash) {
    enum { BAD_ACCESS = 1, SOFTWARE = 5 };
    add_name(text, mach_codes, crash->code);
    if (crash->code == BAD_ACCESS || crash->code == SOFTWARE)
        add_name(text, crash->code == BAD_ACCESS ? mach_accesses : mach_software, crash->flags);
}

bool usp_minidump_describe_crash(usp_target *target,
                                 const uint8_t record[USP_EXCEPTION_RECORD_SIZE]) {
    exception crash = {usp_load32(record),
                       usp_load32(record + 4),
                       usp_load64(record + 16),
                       usp_load32(record + 24),
                       {0}};
    memcpy(crash.parameters, record + 32, sizeof crash.parameters);
    char reason[128];
    usp_text text = usp_text_in(reason, sizeof reason);
    usp_os os = target->info.os;
    /* Writers extend the sign of a 32-bit address. */
    uint64_t mask = usp_word_mask(usp_arch_for(target->info.cpu));
    bool is_linux = os == USP_OS_LINUX || os == USP_OS_ANDROID;
    if (is_linux && crash.code != UINT32_MAX) {
        usp_target_set_signal(target, crash.code, (int32_t)crash.flags, crash.address & mask);
        /* Older versions of Breakpad leave out si_code, which tells whether there is an address. */
        if (!crash.flags && (crash.code == LINUX_SIGSEGV || crash.code == LINUX_SIGBUS)) {
            target->info.flags |= USP_TARGET_HAS_CRASH_ADDRESS;
            target->info.crash_address = crash.address & mask;
        }
        return target->info.crash_reason != NULL;
    }
    if (is_linux)
        usp_text_add(&text, "dump requested");
    else if (os == USP_OS_MACOS || os == USP_OS_IOS)
        describe_mach(&text, &crash);
    else
        describe_windows(&text, &crash);
    target->info.crash_address = crash.address & mask;
    target->info.flags |= USP_TARGET_CRASHED | USP_TARGET_HAS_CRASH_ADDRESS;
    target->info.crash_reason = usp_arena_string(&target->arena, reason);
    return target->info.crash_reason != NULL;
}
