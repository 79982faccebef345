#include "targets/crash_names.h"

#include <string.h>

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
                                   {9, "FAST_FAIL_UNSAFE_REGISTRY_ACCESS"},
                                   {10, "FAST_FAIL_GUARD_ICALL_CHECK_FAILURE"},
                                   {11, "FAST_FAIL_GUARD_WRITE_CHECK_FAILURE"},
                                   {12, "FAST_FAIL_INVALID_FIBER_SWITCH"},
                                   {13, "FAST_FAIL_INVALID_SET_OF_CONTEXT"},
                                   {14, "FAST_FAIL_INVALID_REFERENCE_COUNT"},
                                   {18, "FAST_FAIL_INVALID_JUMP_BUFFER"},
                                   {19, "FAST_FAIL_MRDATA_MODIFIED"},
                                   {20, "FAST_FAIL_CERTIFICATION_FAILURE"},
                                   {21, "FAST_FAIL_INVALID_EXCEPTION_CHAIN"},
                                   {22, "FAST_FAIL_CRYPTO_LIBRARY"},
                                   {23, "FAST_FAIL_INVALID_CALL_IN_DLL_CALLOUT"},
                                   {24, "FAST_FAIL_INVALID_IMAGE_BASE"},
                                   {25, "FAST_FAIL_DLOAD_PROTECTION_FAILURE"},
                                   {26, "FAST_FAIL_UNSAFE_EXTENSION_CALL"},
                                   {27, "FAST_FAIL_DEPRECATED_SERVICE_INVOKED"},
                                   {28, "FAST_FAIL_INVALID_BUFFER_ACCESS"},
                                   {29, "FAST_FAIL_INVALID_BALANCED_TREE"},
                                   {30, "FAST_FAIL_INVALID_NEXT_THREAD"},
                                   {31, "FAST_FAIL_GUARD_ICALL_CHECK_SUPPRESSED"},
                                   {35, "FAST_FAIL_UNEXPECTED_HEAP_EXCEPTION"},
                                   {36, "FAST_FAIL_INVALID_LOCK_STATE"},
                                   {37, "FAST_FAIL_GUARD_JUMPTABLE"},
                                   {38, "FAST_FAIL_INVALID_LONGJUMP_TARGET"},
                                   {39, "FAST_FAIL_INVALID_DISPATCH_CONTEXT"},
                                   {40, "FAST_FAIL_INVALID_THREAD"},
                                   {44, "FAST_FAIL_GUARD_SS_FAILURE"},
                                   {46, "FAST_FAIL_GUARD_EXPORT_SUPPRESSION_FAILURE"},
                                   {47, "FAST_FAIL_INVALID_CONTROL_STACK"},
                                   {48, "FAST_FAIL_SET_CONTEXT_DENIED"},
                                   {49, "FAST_FAIL_INVALID_IAT"},
                                   {50, "FAST_FAIL_HEAP_METADATA_CORRUPTION"},
                                   {57, "FAST_FAIL_CONTROL_INVALID_RETURN_ADDRESS"},
                                   {60, "FAST_FAIL_VEH_CORRUPTION"},
                                   {64, "FAST_FAIL_GUARD_ICALL_CHECK_FAILURE_XFG"},
                                   {65, "FAST_FAIL_CAST_GUARD"},
                                   {70, "FAST_FAIL_INVALID_FLS_DATA"},
                                   {71, "FAST_FAIL_ASAN_ERROR"},
                                   {0}};

static const named mach_codes[] = {{1, "EXC_BAD_ACCESS"},
                                   {2, "EXC_BAD_INSTRUCTION"},
                                   {3, "EXC_ARITHMETIC"},
                                   {4, "EXC_EMULATION"},
                                   {5, "EXC_SOFTWARE"},
                                   {6, "EXC_BREAKPOINT"},
                                   {7, "EXC_SYSCALL"},
                                   {8, "EXC_MACH_SYSCALL"},
                                   {9, "EXC_RPC_ALERT"},
                                   {10, "EXC_CRASH"},
                                   {11, "EXC_RESOURCE"},
                                   {12, "EXC_GUARD"},
                                   {0x43507378, "simulated"},
                                   {0, "dump requested"},
                                   {0x43506e78, "uncaught NSException"},
                                   {0}};

/* The exception is in the top byte. */
static const named mach_details[] = {{0x01000001, "KERN_INVALID_ADDRESS"},
                                     {0x01000002, "KERN_PROTECTION_FAILURE"},
                                     {0x01000005, "KERN_FAILURE"},
                                     {0x01000008, "KERN_NO_ACCESS"},
                                     {0x01000009, "KERN_MEMORY_FAILURE"},
                                     {0x0100000a, "KERN_MEMORY_ERROR"},
                                     {0x01000032, "KERN_CODESIGN_ERROR"},
                                     {0x05010000, "SIGSYS"},
                                     {0x05010001, "SIGPIPE"},
                                     {0x05010002, "SIGABRT"},
                                     {0x05010003, "SIGKILL"},
                                     {0}};

static const named mach_x86_details[] = {
    {0x0100000d, "EXC_I386_GPFLT"},     {0x02000001, "EXC_I386_INVOP"},
    {0x0200000b, "EXC_I386_SEGNPFLT"},  {0x0200000c, "EXC_I386_STKFLT"},
    {0x0200000d, "EXC_I386_GPFLT"},     {0x02000011, "EXC_I386_ALIGNFLT"},
    {0x03000001, "EXC_I386_DIV"},       {0x03000002, "EXC_I386_INTO"},
    {0x03000005, "EXC_I386_EXTERR"},    {0x03000007, "EXC_I386_BOUND"},
    {0x03000008, "EXC_I386_SSEEXTERR"}, {0x06000001, "EXC_I386_SGL"},
    {0x06000002, "EXC_I386_BPT"},       {0}};

static const named mach_arm_details[] = {{0x01000101, "EXC_ARM_DA_ALIGN"},
                                         {0x01000102, "EXC_ARM_DA_DEBUG"},
                                         {0x01000103, "EXC_ARM_SP_ALIGN"},
                                         {0x01000105, "EXC_ARM_PAC_FAIL"},
                                         {0x02000001, "EXC_ARM_UNDEFINED"},
                                         {0x03000001, "EXC_ARM_FP_IO"},
                                         {0x03000002, "EXC_ARM_FP_DZ"},
                                         {0x03000003, "EXC_ARM_FP_OF"},
                                         {0x03000004, "EXC_ARM_FP_UF"},
                                         {0x03000005, "EXC_ARM_FP_IX"},
                                         {0x03000006, "EXC_ARM_FP_ID"},
                                         {0x06000001, "EXC_ARM_BREAKPOINT"},
                                         {0}};

static const char *name_in(const named *names, uint32_t number) {
    while (names->name && names->number != number)
        names++;
    return names->name;
}

const char *usp_windows_exception_name(uint32_t code) {
    return name_in(windows_codes, code);
}

const char *usp_windows_access_name(uint32_t kind) {
    return name_in(accesses, kind);
}

const char *usp_fast_fail_name(uint32_t code) {
    return name_in(fast_fails, code);
}

const char *usp_mach_exception_name(uint32_t exception) {
    return name_in(mach_codes, exception);
}

const char *usp_mach_code_name(usp_cpu cpu, uint32_t exception, uint32_t code) {
    if (exception >> 8 || code >> 24)
        return NULL;
    bool is_x86 = cpu == USP_CPU_X86 || cpu == USP_CPU_X86_64;
    const char *name = name_in(mach_details, exception << 24 | code);
    return name ? name
                : name_in(is_x86 ? mach_x86_details : mach_arm_details, exception << 24 | code);
}

bool usp_mach_exception_named(const char *name, uint32_t *exception) {
    for (const named *known = mach_codes; known->name; known++) {
        if (strcmp(known->name, name) == 0) {
            *exception = known->number;
            return true;
        }
    }
    return false;
}
