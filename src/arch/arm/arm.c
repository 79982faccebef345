/* 32-bit ARM. A pc is kept without its Thumb bit, so code is matched as both instruction sets. */
#include "arch/arm/encoding.h"
#include "arch/context_layout.h"
#include "arch/linux_abi.h"

static const char *const names[] = {"r0", "r1", "r2",  "r3",  "r4",  "r5", "r6", "r7",
                                    "r8", "r9", "r10", "r11", "r12", "sp", "lr", "pc"};

#define GENERAL 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define OTHERS USP_NO_REGISTER, USP_NO_REGISTER, USP_NO_REGISTER, USP_NO_REGISTER
static const uint8_t general[] = {GENERAL};
static const uint8_t regset[] = {GENERAL, USP_NO_REGISTER, USP_NO_REGISTER};
/* An arm64 kernel samples by its own mask, and before Linux 5.8 has the pc only in its own place.
 */
static const uint8_t perf[] = {GENERAL, OTHERS, OTHERS, OTHERS, OTHERS, USP_ARM_PC};
static const usp_register_order general_order = USP_ORDER(general);

enum { MCONTEXT_R0 = 12 };

static unsigned from_dwarf(uint64_t number) {
    return number <= USP_ARM_PC ? (unsigned)number : USP_NO_REGISTER;
}

static usp_call_kind thumb_call_before(usp_span before, uint32_t address, uint64_t *target) {
    const uint8_t *end = before.data + before.size;
    uint32_t word = before.size >= 4 ? usp_load_thumb32(end - 4) : usp_load16(end - 2);
    if ((word & 0xf800d000) == 0xf000d000 || (word & 0xf800d001) == 0xf000c000) { /* bl, blx */
        *target = usp_thumb_target(word, address - 4);
        return USP_CALL_DIRECT;
    }
    return (word & 0xff87) == 0x4780 ? USP_CALL_INDIRECT : USP_NOT_A_CALL;
}

static usp_call_kind a32_call_before(usp_span before, uint32_t address, uint64_t *target) {
    if (before.size < 4 || address % 4)
        return USP_NOT_A_CALL;
    const uint8_t *end = before.data + before.size;
    uint32_t word = usp_load32(end - 4);
    if (word >> 25 == 0x7d || (usp_field(word, 24, 4) == 0xb && word >> 28 != 15)) { /* blx, bl */
        *target = usp_a32_target(word, address - 4);
        return USP_CALL_DIRECT;
    }
    /* blx r3, or before ARMv5: mov lr, pc; bx r3 */
    bool is_call = (word & 0x0ffffff0) == 0x012fff30 ||
                   (before.size >= 8 && (usp_load32(end - 8) & 0x0fffffff) == 0x01a0e00f);
    return is_call ? USP_CALL_INDIRECT : USP_NOT_A_CALL;
}

static usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    if (before.size < 2 || address % 2)
        return USP_NOT_A_CALL;
    usp_call_kind thumb = thumb_call_before(before, (uint32_t)address, target);
    usp_call_kind a32 = a32_call_before(before, (uint32_t)address, target);
    /* Bytes that read as a call in both sets have no sure target. */
    return thumb && a32 ? USP_CALL_INDIRECT : thumb ? thumb : a32;
}

/* The n of: mov r7, n; svc 0. Otherwise 0. */
static unsigned system_call_at(usp_span code) {
    uint32_t first = code.size >= 4 ? usp_load32(code.data) : 0;
    if ((first & 0xffffff00) == 0xdf002700)
        return first & 0xff;
    if (code.size >= 6 && (first & 0xff00ffff) == 0x0700f04f && usp_load16(code.data + 4) == 0xdf00)
        return usp_field(first, 16, 8);
    bool is_a32 = code.size >= 8 && (first & 0xffffff00) == 0xe3a07000 && code.data[7] == 0xef;
    return is_a32 ? first & 0xff : 0;
}

/* glibc's __startcontext: movs r0, r4; bne setcontext, which lies just before it; b exit */
static bool ends_context(usp_span code) {
    enum { BNE = 0x1a, B = 0xea, NEARBY = 1024 };
    if (code.size < 12 || usp_load32(code.data) != 0xe1b00004 || code.data[7] != BNE ||
        code.data[11] != B)
        return false;
    return 0 - usp_a32_target(usp_load32(code.data + 4), 4) < NEARBY &&
           usp_a32_target(usp_load32(code.data + 8), 8) + NEARBY > 2 * NEARBY;
}

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { SIGRETURN = 119, RT_SIGRETURN = 173, SIGINFO = 128, MCONTEXT = 20 };
    unsigned number = system_call_at(code);
    if (number != SIGRETURN && number != RT_SIGRETURN) {
        usp_outermost_rule(&usp_arch_arm, rule);
        return ends_context(code);
    }
    usp_signal_frame_rule(&usp_arch_arm,
                          (number == RT_SIGRETURN ? SIGINFO : 0) + MCONTEXT + MCONTEXT_R0,
                          general_order, rule);
    return true;
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    if (code.size < 4)
        return false;
    uint32_t word = usp_load32(code.data);
    usp_leaf_rule(&usp_arch_arm, rule);
    return (word & 0xffff) == 0x4770 || word == 0xe12fff1e; /* bx lr */
}

/* LLVM describes no epilogue, and finding one takes the instruction set and the literal pools. */
static bool may_hide_epilogue(usp_span code) {
    (void)code;
    return true;
}

/* [bx pc; nop] add ip, pc, n; add ip, ip, n; ...; ldr pc, [ip, n]! */
static uint64_t thunk_slot(usp_span code, uint64_t address, uint64_t got) {
    (void)got;
    size_t start = usp_span_has_prefix(code, USP_LITERAL("\x78\x47")) ? 4 : 0;
    uint32_t slot = (uint32_t)(address + start + 8);
    for (size_t at = start; at + 4 <= code.size && at < start + 16; at += 4) {
        uint32_t word = usp_load32(code.data + at);
        if (at > start && word >> 12 == 0xe5bcf)
            return slot + (word & 0xfff);
        if (word >> 12 != (at == start ? 0xe28fcU : 0xe28ccU))
            break;
        slot += usp_a32_immediate(word);
    }
    return 0;
}

static uint64_t address_mask(usp_os os, uint64_t authentication_mask) {
    (void)os;
    (void)authentication_mask;
    return UINT32_MAX - 1;
}

static const usp_context_run context_runs[] = {{USP_ARM_R0, 16, USP_CONTEXT_INTEGER, 4, 4}, {0}};

static const usp_context_layout contexts[] = {{context_runs, 0x40000000, 0xffffff00, 0, 72, 368},
                                              {0}};

static bool read_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_words(&usp_arch_arm, usp_span_from(mcontext, MCONTEXT_R0),
                                    general_order, registers);
}

static const usp_linux_abi linux_abi = {
    .system_call = {0x00, 0xdf},
    .system_call_size = 2,
    .result = USP_ARM_R0,
    .call_number = USP_ARM_R7,
    .clone = 120,
    .regset = USP_ORDER(regset),
    .perf = USP_ORDER(perf),
    .perf_mask = 0xffff,
    .uc_stack_to_sp = 76,
    .read_mcontext = read_mcontext,
    .trampoline = trampoline,
};

enum { CALLEE_SAVED = 0xff0 }; /* r4 to r11 */

const usp_arch usp_arch_arm = {
    .cpu = USP_CPU_ARM,
    .word_size = 4,
    .pc = USP_ARM_PC,
    .sp = USP_ARM_SP,
    .fp = USP_ARM_R7,
    .link = USP_ARM_LR,
    .instruction_alignment = 2,
    .stack_alignment = 8,
    .register_count = USP_COUNT(names),
    .mode_bits = 1,
    .record_ends_frame = true,
    /* In ARM code clang points r11 at the saved r11, and gcc at the return address. */
    .other_record_count = 2,
    .other_records = {{USP_ARM_R11, 0}, {USP_ARM_R11, -4}},
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    /* No rule matches this: any function may push r0 to r3, just to move the sp. */
    .exception_registers = USP_BIT(USP_ARM_PC),
    .register_names = names,
    .register_aliases = (const usp_register_alias[]){{"fp", USP_ARM_R11},
                                                     {"ip", 12},
                                                     {"r13", USP_ARM_SP},
                                                     {"r14", USP_ARM_LR},
                                                     {"r15", USP_ARM_PC},
                                                     {0}},
    .names = (const char *const[]){"arm", "armv7l", "armv8l", "armv6l", NULL},
    .machine = {[USP_IN_ELF] = 40, [USP_IN_MINIDUMP] = 5},
    .contexts = contexts,
    .linux_abi = &linux_abi,
    .address_mask = address_mask,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .outside_frame = outside_frame,
    .may_hide_epilogue = may_hide_epilogue,
    .thunk_slot = thunk_slot,
    .plt_alignment = 4,
    .plt_entry_size = 12,
};
