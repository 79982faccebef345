/* x86-64. */
#include "arch/context_layout.h"
#include "arch/linux_abi.h"
#include "arch/x86/patterns.h"

#define R(name) USP_X86_64_##name
enum { OTHER = USP_NO_REGISTER, CONTROL = USP_CONTEXT_CONTROL, INTEGER = USP_CONTEXT_INTEGER };

static const char *const names[] = {
    "rax",      "rdx",   "rcx",      "rbx",   "rsi",      "rdi",   "rbp",      "rsp",
    "r8",       "r9",    "r10",      "r11",   "r12",      "r13",   "r14",      "r15",
    "rip",      "xmm6",  "xmm6.hi",  "xmm7",  "xmm7.hi",  "xmm8",  "xmm8.hi",  "xmm9",
    "xmm9.hi",  "xmm10", "xmm10.hi", "xmm11", "xmm11.hi", "xmm12", "xmm12.hi", "xmm13",
    "xmm13.hi", "xmm14", "xmm14.hi", "xmm15", "xmm15.hi", "mm0"};

/* Only Windows saves vector registers across calls, and it does not describe them in DWARF. */
static USP_HOT unsigned from_dwarf(uint64_t number) {
    return number <= R(RIP) ? (unsigned)number : USP_NO_REGISTER;
}

static USP_HOT usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    return usp_x86_call_before(&usp_arch_x86_64, before, address, target);
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    return usp_x86_outside_frame(&usp_arch_x86_64, code, rule);
}

static bool jumps_by_return(usp_span code, usp_rule *rule) {
    return usp_x86_jumps_by_return(&usp_arch_x86_64, code, rule);
}

static uint64_t thunk_slot(usp_span code, uint64_t address, uint64_t got) {
    return usp_x86_thunk_slot(&usp_arch_x86_64, code, address, got);
}

enum { VECTORS = 8 };
static const usp_context_run context_runs[] = {
    {R(RAX), 1, INTEGER, 8, 120},   {R(RCX), 1, INTEGER, 8, 128}, {R(RDX), 1, INTEGER, 8, 136},
    {R(RBX), 1, INTEGER, 8, 144},   {R(RSP), 1, CONTROL, 8, 152}, {R(RBP), 1, INTEGER, 8, 160},
    {R(RSI), 2, INTEGER, 8, 168},   {R(R8), 8, INTEGER, 8, 184},  {R(RIP), 1, CONTROL, 8, 248},
    {R(XMM6), 20, VECTORS, 8, 512}, {R(MM0), 1, VECTORS, 8, 288}, {0}};

static const usp_context_layout contexts[] = {
    {context_runs, 0x100000, USP_CONTEXT_MARK_BITS, 48, 256, 1232}, {0}};

static const uint8_t regset[27] = {R(R15), R(R14), R(R13), R(R12), R(RBP), R(RBX), R(R11),
                                   R(R10), R(R9),  R(R8),  R(RAX), R(RCX), R(RDX), R(RSI),
                                   R(RDI), OTHER,  R(RIP), OTHER,  OTHER,  R(RSP), OTHER,
                                   OTHER,  OTHER,  OTHER,  OTHER,  OTHER,  OTHER};

static const uint8_t perf[] = {R(RAX), R(RBX), R(RCX), R(RDX), R(RSI), R(RDI), R(RBP), R(RSP),
                               R(RIP), OTHER,  OTHER,  OTHER,  OTHER,  OTHER,  OTHER,  OTHER,
                               R(R8),  R(R9),  R(R10), R(R11), R(R12), R(R13), R(R14), R(R15)};

static const uint8_t gregs[] = {R(R8),  R(R9),  R(R10), R(R11), R(R12), R(R13),
                                R(R14), R(R15), R(RDI), R(RSI), R(RBP), R(RBX),
                                R(RDX), R(RAX), R(RCX), R(RSP), R(RIP)};
static const usp_register_order mcontext_order = USP_ORDER(gregs);

static bool read_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_x86_64, mcontext, mcontext_order, registers);
}

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { MCONTEXT_OFFSET = 40 };
    /* mov rax (or eax), SYS_rt_sigreturn; syscall */
    if (usp_span_has_prefix(code, USP_LITERAL("\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) ||
        usp_span_has_prefix(code, USP_LITERAL("\xb8\x0f\0\0\0\x0f\x05"))) {
        usp_signal_frame_rule(&usp_arch_x86_64, MCONTEXT_OFFSET, mcontext_order, rule);
        return true;
    }
    /* glibc's __start_context: mov rsp, rbx; mov rdi, [rsp] */
    usp_outermost_rule(&usp_arch_x86_64, rule);
    return usp_span_has_prefix(usp_x86_skip_endbr(code),
                               USP_LITERAL("\x48\x89\xdc\x48\x8b\x3c\x24"));
}

static const usp_linux_abi linux_abi = {
    .system_call = {0x0f, 0x05},
    .system_call_size = 2,
    .result = R(RAX),
    .call_number = USP_NO_REGISTER,
    .call_number_word = 15,
    .close = 3,
    .thread_pointer_regset = 1,
    .thread_pointer_word = 21,
    .regset = USP_ORDER(regset),
    .perf = USP_ORDER(perf),
    .perf_mask = 0xff01ff,
    .uc_stack_to_sp = 144,
    .read_mcontext = read_mcontext,
    .trampoline = trampoline,
};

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
    .stack_alignment = 16,
    .red_zone = 128,
    .register_count = USP_COUNT(names),
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED | USP_BIT(R(RSI)) | USP_BIT(R(RDI)) | XMM6_TO_XMM15,
    .exception_registers = USP_BIT(R(RAX)) | USP_BIT(R(RDX)),
    .guest_authentication_mask = UINT64_MAX << 47, /* ARM64EC */
    .register_names = names,
    .names = (const char *const[]){"x86_64", "amd64", "x86_64h", NULL},
    .machine = {[USP_IN_ELF] = 62,
                [USP_IN_PE] = 0x8664,
                [USP_IN_MACHO] = 0x1000007,
                [USP_IN_MINIDUMP] = 9},
    .compat = &usp_arch_x86,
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
