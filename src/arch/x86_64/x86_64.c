/* x86-64. */
#include "arch/x86/patterns.h"

#define R(name) USP_X86_64_##name
enum { OTHER = USP_NO_REGISTER };

static const char *const names[] = {
    "rax",      "rdx",   "rcx",      "rbx",   "rsi",      "rdi",   "rbp",      "rsp",
    "r8",       "r9",    "r10",      "r11",   "r12",      "r13",   "r14",      "r15",
    "rip",      "xmm6",  "xmm6.hi",  "xmm7",  "xmm7.hi",  "xmm8",  "xmm8.hi",  "xmm9",
    "xmm9.hi",  "xmm10", "xmm10.hi", "xmm11", "xmm11.hi", "xmm12", "xmm12.hi", "xmm13",
    "xmm13.hi", "xmm14", "xmm14.hi", "xmm15", "xmm15.hi"};

/* Only Windows saves vector registers across calls, and it does not describe them in DWARF. */
static unsigned from_dwarf(uint64_t number) {
    return number <= R(RIP) ? (unsigned)number : USP_NO_REGISTER;
}

static const uint8_t mcontext_order[] = {R(R8),  R(R9),  R(R10), R(R11), R(R12), R(R13),
                                         R(R14), R(R15), R(RDI), R(RSI), R(RBP), R(RBX),
                                         R(RDX), R(RAX), R(RCX), R(RSP), R(RIP)};

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { MCONTEXT_OFFSET = 40 };
    /* mov rax (or eax), SYS_rt_sigreturn; syscall */
    if (usp_span_has_prefix(code, USP_LITERAL("\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) ||
        usp_span_has_prefix(code, USP_LITERAL("\xb8\x0f\0\0\0\x0f\x05"))) {
        usp_signal_frame_rule(&usp_arch_x86_64, MCONTEXT_OFFSET, USP_SPAN_OF(mcontext_order), rule);
        return true;
    }
    /* glibc's __start_context: mov rsp, rbx; mov rdi, [rsp] */
    usp_outermost_rule(&usp_arch_x86_64, rule);
    return usp_span_has_prefix(usp_x86_skip_endbr(code),
                               USP_LITERAL("\x48\x89\xdc\x48\x8b\x3c\x24"));
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    return usp_x86_outside_frame(&usp_arch_x86_64, code, rule);
}

static bool from_linux_regset(usp_span regset, usp_registers *registers) {
    static const uint8_t order[] = {R(R15), R(R14), R(R13), R(R12), R(RBP), R(RBX), R(R11),
                                    R(R10), R(R9),  R(R8),  R(RAX), R(RCX), R(RDX), R(RSI),
                                    R(RDI), OTHER,  R(RIP), OTHER,  OTHER,  R(RSP)};
    return usp_registers_from_words(&usp_arch_x86_64, regset, USP_SPAN_OF(order), registers);
}

static bool from_linux_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_x86_64, mcontext, USP_SPAN_OF(mcontext_order),
                                    registers);
}

#define CALLEE_SAVED (USP_BIT(R(RBX)) | USP_BIT(R(RBP)) | (uint64_t)0xf << R(R12))
#define XMM6_TO_XMM15 ((uint64_t)0xfffff << R(XMM6))

const usp_arch usp_arch_x86_64 = {
    .cpu = USP_CPU_X86_64,
    .word_size = 8,
    .pc = R(RIP),
    .sp = R(RSP),
    .fp = R(RBP),
    .link = USP_NO_REGISTER,
    .instruction_alignment = 1,
    .register_count = USP_COUNT(names),
    .register_names = names,
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED | USP_BIT(R(RSI)) | USP_BIT(R(RDI)) | XMM6_TO_XMM15,
    .system_call = {0x0f, 0x05},
    .system_call_size = 2,
    .from_dwarf = from_dwarf,
    .call_before = usp_x86_call_before,
    .trampoline = trampoline,
    .outside_frame = outside_frame,
    .from_linux_regset = from_linux_regset,
    .from_linux_mcontext = from_linux_mcontext,
};
