/* 32-bit x86. */
#include "arch/context_layout.h"
#include "arch/linux_abi.h"
#include "arch/x86/patterns.h"

#define R(name) USP_X86_##name
enum { OTHER = USP_NO_REGISTER, CONTROL = USP_CONTEXT_CONTROL, INTEGER = USP_CONTEXT_INTEGER };

static const char *const names[] = {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"};

static unsigned from_dwarf(uint64_t number) {
    return number <= R(EIP) ? (unsigned)number : USP_NO_REGISTER;
}

static usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    return usp_x86_call_before(&usp_arch_x86, before, address, target);
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    return usp_x86_outside_frame(&usp_arch_x86, code, rule);
}

static bool jumps_by_return(usp_span code, usp_rule *rule) {
    return usp_x86_jumps_by_return(&usp_arch_x86, code, rule);
}

static uint64_t thunk_slot(usp_span code, uint64_t address, uint64_t got) {
    return usp_x86_thunk_slot(&usp_arch_x86, code, address, got);
}

static const usp_context_run context_runs[] = {
    {R(EDI), 1, INTEGER, 4, 156}, {R(ESI), 1, INTEGER, 4, 160},
    {R(EBX), 1, INTEGER, 4, 164}, {R(EDX), 1, INTEGER, 4, 168},
    {R(ECX), 1, INTEGER, 4, 172}, {R(EAX), 1, INTEGER, 4, 176},
    {R(EBP), 1, CONTROL, 4, 180}, {R(EIP), 1, CONTROL, 4, 184},
    {R(ESP), 1, CONTROL, 4, 196}, {0}};

static const usp_context_layout contexts[] = {
    {context_runs, 0x10000, USP_CONTEXT_MARK_BITS, 0, 200, 716}, {0}};

static const uint8_t regset[17] = {R(EBX), R(ECX), R(EDX), R(ESI), R(EDI), R(EBP),
                                   R(EAX), OTHER,  OTHER,  OTHER,  OTHER,  OTHER,
                                   R(EIP), OTHER,  OTHER,  R(ESP), OTHER};

static const uint8_t perf[] = {R(EAX), R(EBX), R(ECX), R(EDX), R(ESI),
                               R(EDI), R(EBP), R(ESP), R(EIP)};

static const uint8_t gregs[] = {OTHER,  OTHER,  OTHER,  OTHER,  R(EDI), R(ESI), R(EBP), R(ESP),
                                R(EBX), R(EDX), R(ECX), R(EAX), OTHER,  OTHER,  R(EIP)};
static const usp_register_order mcontext_order = USP_ORDER(gregs);

static bool read_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_x86, mcontext, mcontext_order, registers);
}

static bool trampoline(usp_span code, usp_rule *rule) {
    int32_t offset;
    if (usp_span_has_prefix(code, USP_LITERAL("\x58\xb8\x77\0\0\0\xcd\x80"))) {
        offset = 4; /* pop eax; mov eax, SYS_sigreturn; int 0x80 */
    } else if (usp_span_has_prefix(code, USP_LITERAL("\xb8\x77\0\0\0\xcd\x80"))) {
        offset = 0;
    } else if (usp_span_has_prefix(code, USP_LITERAL("\xb8\xad\0\0\0\xcd\x80"))) {
        offset = 12 + 128 + 20; /* SYS_rt_sigreturn: arguments, siginfo, the ucontext's start */
    } else {
        /* glibc's makecontext: lea esp, [esp + 4 * ebx] */
        usp_outermost_rule(&usp_arch_x86, rule);
        return usp_span_has_prefix(code, USP_LITERAL("\x8d\x24\x9c"));
    }
    usp_signal_frame_rule(&usp_arch_x86, offset, mcontext_order, rule);
    return true;
}

static const usp_linux_abi linux_abi = {
    .system_call = {0xcd, 0x80},
    .system_call_size = 2,
    .result = R(EAX),
    .call_number = USP_NO_REGISTER,
    .call_number_word = 11,
    .close = 6,
    .regset = USP_ORDER(regset),
    .perf = USP_ORDER(perf),
    .perf_mask = 0x1ff,
    .uc_stack_to_sp = 40,
    .read_mcontext = read_mcontext,
    .trampoline = trampoline,
};

#define CALLEE_SAVED (USP_BIT(R(EBX)) | USP_BIT(R(EBP)) | USP_BIT(R(ESI)) | USP_BIT(R(EDI)))

const usp_arch usp_arch_x86 = {
    .cpu = USP_CPU_X86,
    .word_size = 4,
    .pc = R(EIP),
    .sp = R(ESP),
    .fp = R(EBP),
    .link = USP_NO_REGISTER,
    .instruction_alignment = 1,
    .stack_alignment = 4,
    .register_count = USP_COUNT(names),
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    .exception_registers = USP_BIT(R(EAX)) | USP_BIT(R(EDX)),
    .register_names = names,
    .names = (const char *const[]){"x86", "i386", "i486", "i586", "i686", NULL},
    .machine =
        {[USP_IN_ELF] = 3, [USP_IN_PE] = 0x14c, [USP_IN_MINIDUMP] = 0, [USP_IN_OLD_MINIDUMP] = 10},
    .contexts = contexts,
    .linux_abi = &linux_abi,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .outside_frame = outside_frame,
    .jumps_by_return = jumps_by_return,
    .thunk_slot = thunk_slot,
    .import_thunk_size = 6,
    .plt_alignment = 8,
    .plt_entry_size = 16,
};
