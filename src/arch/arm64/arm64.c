/* arm64. */
#include "arch/arch.h"

static const char *const names[] = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",
                                    "x9",  "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                                    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
                                    "x27", "x28", "fp",  "lr",  "sp",  "pc",  "d8",  "d9",  "d10",
                                    "d11", "d12", "d13", "d14", "d15", "vg"};

/* Linux lays out x0 to x30, sp and pc in our order, in signal frames and register sets alike. */
static const uint8_t general[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                  11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                  22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};

/* In an mcontext, the first record after the general registers is the floating-point one. */
enum { MCONTEXT_X0 = 8, MCONTEXT_V8 = 288 + 16 + 8 * 16 };

static unsigned from_dwarf(uint64_t number) {
    enum { VG = 46, V8 = 72, V15 = 79 };
    if (number <= USP_ARM64_PC)
        return (unsigned)number;
    if (number >= V8 && number <= V15)
        return USP_ARM64_D8 + (unsigned)(number - V8);
    return number == VG ? USP_ARM64_VG : USP_NO_REGISTER;
}

static usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    if (before.size < 4 || address % 4)
        return USP_NOT_A_CALL;
    uint32_t word = usp_load32(before.data + before.size - 4);
    if ((word & 0xfc000000) == 0x94000000) { /* bl */
        int64_t words = (int64_t)((word & 0x3ffffff) ^ 0x2000000) - 0x2000000;
        *target = address - 4 + (uint64_t)(words * 4);
        return USP_CALL_DIRECT;
    }
    /* blr, and blraa and its kin */
    bool is_call = (word & 0xfffffc1f) == 0xd63f0000 || (word & 0xfefff800) == 0xd63f0800;
    return is_call ? USP_CALL_INDIRECT : USP_NOT_A_CALL;
}

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { MCONTEXT = 128 + 176 }; /* After the siginfo and the start of the ucontext. */
    /* mov x8, SYS_rt_sigreturn; svc 0 */
    if (!usp_span_has_prefix(code, USP_LITERAL("\x68\x11\x80\xd2\x01\0\0\xd4")))
        return false;
    usp_signal_frame_rule(&usp_arch_arm64, MCONTEXT + MCONTEXT_X0, USP_SPAN_OF(general), rule);
    for (int32_t i = 0; i < 8; i++)
        usp_rule_set(rule, (unsigned)(USP_ARM64_D8 + i),
                     usp_at(USP_CFA, MCONTEXT + MCONTEXT_V8 + 16 * i));
    return true;
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    if (code.size < 4)
        return false;
    uint32_t word = usp_load32(code.data);
    usp_leaf_rule(&usp_arch_arm64, rule);
    return (word & 0xfffff3e0) == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff || /* ret(aa) */
           (word & 0xffffff3f) == 0xd503233f || /* paciasp, autiasp and their b forms */
           word == 0xd503245f ||                /* bti c */
           (word & 0xffe07fff) == 0xa9a07bfd;   /* stp x29, x30, [sp, #-n]! */
}

static bool from_linux_regset(usp_span regset, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_arm64, regset, USP_SPAN_OF(general), registers);
}

static bool from_linux_mcontext(usp_span mcontext, usp_registers *registers) {
    if (!from_linux_regset(usp_span_from(mcontext, MCONTEXT_X0), registers))
        return false;
    usp_span vectors = usp_span_from(mcontext, MCONTEXT_V8);
    for (size_t i = 0; i < 8 && 16 * i + 8 <= vectors.size; i++)
        usp_registers_set(registers, USP_ARM64_D8 + (uint32_t)i, usp_load64(vectors.data + 16 * i));
    return true;
}

/* x19 to x29, d8 to d15, and the vector length. */
#define CALLEE_SAVED ((uint64_t)0x7ff << 19 | (uint64_t)0x1ff << USP_ARM64_D8)

const usp_arch usp_arch_arm64 = {
    .cpu = USP_CPU_ARM64,
    .word_size = 8,
    .pc = USP_ARM64_PC,
    .sp = USP_ARM64_SP,
    .fp = USP_ARM64_FP,
    .link = USP_ARM64_LR,
    .instruction_alignment = 4,
    .register_count = USP_COUNT(names),
    .register_names = names,
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    .system_call = {0x01, 0x00, 0x00, 0xd4},
    .system_call_size = 4,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .trampoline = trampoline,
    .outside_frame = outside_frame,
    .from_linux_regset = from_linux_regset,
    .from_linux_mcontext = from_linux_mcontext,
};
