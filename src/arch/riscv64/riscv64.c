/* 64-bit RISC-V. */
#include "arch/context_layout.h"
#include "arch/linux_abi.h"
#include "arch/riscv64/encoding.h"

static const char *const names[] = {"zero", "ra", "sp", "gp", "tp", "t0", "t1",   "t2", "s0",
                                    "s1",   "a0", "a1", "a2", "a3", "a4", "a5",   "a6", "a7",
                                    "s2",   "s3", "s4", "s5", "s6", "s7", "s8",   "s9", "s10",
                                    "s11",  "t3", "t4", "t5", "t6", "pc", "vlenb"};

enum { A0 = 10, A7 = 17 };

/* Linux puts the pc where x0 would be: in signal frames, register sets and perf's samples. */
static const uint8_t regset[] = {USP_RISCV64_PC,
                                 1,
                                 2,
                                 3,
                                 4,
                                 5,
                                 6,
                                 7,
                                 8,
                                 9,
                                 10,
                                 11,
                                 12,
                                 13,
                                 14,
                                 15,
                                 16,
                                 17,
                                 18,
                                 19,
                                 20,
                                 21,
                                 22,
                                 23,
                                 24,
                                 25,
                                 26,
                                 27,
                                 28,
                                 29,
                                 30,
                                 31};

static unsigned from_dwarf(uint64_t number) {
    enum { VLENB = 4096 + 0xc22 }; /* Control registers follow from 4096. */
    if (number < USP_RISCV64_PC)
        return (unsigned)number;
    return number == VLENB ? USP_RISCV64_VLENB : USP_NO_REGISTER;
}

static usp_call_kind call_before(usp_span before, uint64_t address, uint64_t *target) {
    enum { LINKS = USP_RISCV64_RA << 7 };
    if (before.size < 2 || address % 2)
        return USP_NOT_A_CALL;
    const uint8_t *end = before.data + before.size;
    uint32_t half = usp_load16(end - 2), word = before.size >= 4 ? usp_load32(end - 4) : 0;
    if ((half & 0xf07f) == 0x9002 && half != 0x9002) /* c.jalr */
        return USP_CALL_INDIRECT;
    if ((word & 0xfff) == (LINKS | USP_RISCV_JAL)) {
        *target = address - 4 + (uint64_t)usp_riscv_jal_distance(word);
        return USP_CALL_DIRECT;
    }
    if ((word & 0x7fff) != (LINKS | USP_RISCV_JALR))
        return USP_NOT_A_CALL;
    if (before.size < 8 || !usp_riscv_is_far_transfer(usp_load32(end - 8), word))
        return USP_CALL_INDIRECT;
    *target = address - 8 + (uint64_t)usp_riscv_far_distance(usp_load32(end - 8), word);
    return USP_CALL_DIRECT;
}

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { MCONTEXT = 128 + 176 }; /* After the siginfo and the start of the ucontext. */
    /* li a7, SYS_rt_sigreturn; ecall */
    if (!usp_span_has_prefix(code, USP_LITERAL("\x93\x08\xb0\x08\x73\0\0\0")))
        return false;
    usp_signal_frame_rule(&usp_arch_riscv64, MCONTEXT, (usp_register_order)USP_ORDER(regset), rule);
    return true;
}

static bool outside_frame(usp_span code, usp_rule *rule) {
    usp_leaf_rule(&usp_arch_riscv64, rule);
    return usp_span_has_prefix(code, USP_LITERAL("\x82\x80")) || /* ret */
           usp_span_has_prefix(code, USP_LITERAL("\x67\x80\0\0"));
}

/* addi sp, sp, -n, in its compressed forms or the long one. */
static bool opens_frame(usp_span code) {
    uint32_t word = code.size >= 4 ? usp_load32(code.data) : 0;
    return (word & 0xff83) == 0x1101 || (word & 0xff83) == 0x7101 ||
           (word & 0x800fffff) == 0x80010113;
}

/* Before version 20, LLVM describes no epilogue. Seeks an addi sp, sp, n that is not last. */
static bool may_hide_epilogue(usp_span code) {
    enum { MOST_BYTES = 8192 };
    for (size_t at = 0; at + 4 <= code.size; at += code.data[at] % 4 == 3 ? 4 : 2) {
        uint32_t word = usp_load32(code.data + at);
        if (at > MOST_BYTES || (word & 0xff83) == 0x0101 || (word & 0xff83) == 0x6101 ||
            ((word & 0x800fffff) == 0x00010113 && at + 4 < code.size))
            return true;
    }
    return !code.size;
}

/* auipc t3, n; ld t3, n(t3) */
static uint64_t thunk_slot(usp_span code, uint64_t address, uint64_t got) {
    (void)got;
    if (code.size < 8)
        return 0;
    uint32_t auipc = usp_load32(code.data), ld = usp_load32(code.data + 4);
    if ((auipc & 0xfff) != 0xe17 || (ld & 0xfffff) != 0xe3e03)
        return 0;
    return address + (uint64_t)usp_riscv_far_distance(auipc, ld);
}

/* Breakpad's one group of general registers has the bit that is CONTROL elsewhere. */
static const usp_context_run context_runs[] = {{USP_RISCV64_PC, 1, USP_CONTEXT_CONTROL, 8, 8},
                                               {USP_RISCV64_RA, 31, USP_CONTEXT_CONTROL, 8, 16},
                                               {0}};

static const usp_context_layout contexts[] = {{context_runs, 0x08000000, 0xffffff00, 0, 264, 524},
                                              {0}};

static void read_vector_regset(usp_span header, usp_registers *registers) {
    enum { VLENB_AT = 32 };
    if (usp_span_holds(header, VLENB_AT, sizeof(uint64_t)))
        usp_registers_set(registers, USP_RISCV64_VLENB, usp_load64(header.data + VLENB_AT));
}

static bool read_mcontext(usp_span mcontext, usp_registers *registers) {
    return usp_registers_from_regset(&usp_arch_riscv64, mcontext, registers);
}

static const usp_linux_abi linux_abi = {
    .system_call = {0x73, 0x00, 0x00, 0x00},
    .system_call_size = 4,
    .result = A0,
    .call_number = A7,
    .clone = 220,
    .regset = USP_ORDER(regset),
    .perf = USP_ORDER(regset),
    .perf_mask = UINT32_MAX,
    .uc_stack_to_sp = 176,
    .vector_regset = 0x901,
    .read_vector_regset = read_vector_regset,
    .read_mcontext = read_mcontext,
    .trampoline = trampoline,
};

/* s0 to s11, and the vector length. */
#define CALLEE_SAVED (0x0ffc0300 | USP_BIT(USP_RISCV64_VLENB))

const usp_arch usp_arch_riscv64 = {
    .cpu = USP_CPU_RISCV64,
    .word_size = 8,
    .pc = USP_RISCV64_PC,
    .sp = USP_RISCV64_SP,
    .fp = USP_RISCV64_FP,
    .link = USP_RISCV64_RA,
    .instruction_alignment = 2,
    .stack_alignment = 16,
    .register_count = USP_COUNT(names),
    .record_offset = -16,
    .record_ends_frame = true,
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    .exception_registers = 0xf << A0,
    .register_names = names,
    .register_aliases = (const usp_register_alias[]){{"fp", USP_RISCV64_FP}, {0}},
    .names = (const char *const[]){"riscv64", NULL},
    .machine = {[USP_IN_ELF] = 243, [USP_IN_MINIDUMP] = 0x8006},
    .contexts = contexts,
    .linux_abi = &linux_abi,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .outside_frame = outside_frame,
    .opens_frame = opens_frame,
    .may_hide_epilogue = may_hide_epilogue,
    .thunk_slot = thunk_slot,
    .plt_alignment = 16,
    .plt_entry_size = 16,
};
