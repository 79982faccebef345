/* 32-bit x86. */
#include "arch/x86/patterns.h"

#define R(name) USP_X86_##name
enum { OTHER = USP_NO_REGISTER };

static const char *const names[] = {"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip"};

static unsigned from_dwarf(uint64_t number) {
    return number <= R(EIP) ? (unsigned)number : USP_NO_REGISTER;
}

static usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    usp_call_kind kind = usp_x86_call_before(before, address, target);
    if (kind == USP_CALL_DIRECT)
        *target &= UINT32_MAX;
    return kind;
}

static const uint8_t mcontext_order[] = {OTHER,  OTHER,  OTHER,  OTHER,  R(EDI),
                                         R(ESI), R(EBP), R(ESP), R(EBX), R(EDX),
                                         R(ECX), R(EAX), OTHER,  OTHER,  R(EIP)};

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
    usp_signal_frame_rule(&usp_arch_x86, offset, USP_SPAN_OF(mcontext_order), rule);
    return true;
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    return usp_x86_outside_frame(&usp_arch_x86, code, rule);
}

static bool from_linux_regset(usp_span regset, usp_registers *registers) {
    static const uint8_t order[] = {R(EBX), R(ECX), R(EDX), R(ESI), R(EDI), R(EBP), R(EAX), OTHER,
                                    OTHER,  OTHER,  OTHER,  OTHER,  R(EIP), OTHER,  OTHER,  R(ESP)};
    return usp_registers_from_words(&usp_arch_x86, regset, USP_SPAN_OF(order), registers);
}

static bool from_linux_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_x86, mcontext, USP_SPAN_OF(mcontext_order),
                                    registers);
}

#define CALLEE_SAVED (USP_BIT(R(EBX)) | USP_BIT(R(EBP)) | USP_BIT(R(ESI)) | USP_BIT(R(EDI)))

const usp_arch usp_arch_x86 = {
    .cpu = USP_CPU_X86,
    .word_size = 4,
    .pc = R(EIP),
    .sp = R(ESP),
    .fp = R(EBP),
    .link = USP_NO_REGISTER,
    .instruction_alignment = 1,
    .register_count = USP_COUNT(names),
    .register_names = names,
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    .system_call = {0xcd, 0x80},
    .system_call_size = 2,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .trampoline = trampoline,
    .outside_frame = outside_frame,
    .from_linux_regset = from_linux_regset,
    .from_linux_mcontext = from_linux_mcontext,
};
