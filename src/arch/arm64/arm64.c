/* arm64. */
#include "arch/context_layout.h"
#include "arch/linux_abi.h"

static const char *const names[] = {"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",
                                    "x9",  "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                                    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
                                    "x27", "x28", "fp",  "lr",  "sp",  "pc",  "d8",  "d9",  "d10",
                                    "d11", "d12", "d13", "d14", "d15", "vg"};

/* Linux lays out x0 to x30, sp and pc in our order, in signal frames and register sets alike. */
#define GENERAL \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, \
        26, 27, 28, 29, 30, 31, 32
enum { OTHER = USP_NO_REGISTER, CONTROL = USP_CONTEXT_CONTROL, INTEGER = USP_CONTEXT_INTEGER };
static const uint8_t regset[34] = {GENERAL, OTHER};
static const uint8_t perf[47] = {GENERAL, OTHER, OTHER, OTHER, OTHER, OTHER, OTHER,       OTHER,
                                 OTHER,   OTHER, OTHER, OTHER, OTHER, OTHER, USP_ARM64_VG};
static const usp_register_order mcontext_order = USP_ORDER(regset);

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

/* glibc's __startcontext: nop or bti; mov x0, x19; cbnz x0, setcontext; b exit */
static bool ends_context(usp_span code) {
    return code.size >= 16 && (usp_load32(code.data) & 0xfffff01f) == 0xd503201f &&
           usp_load32(code.data + 4) == 0xaa1303e0 &&
           (usp_load32(code.data + 8) & 0xff00001f) == 0xb5000000 &&
           usp_load32(code.data + 12) >> 26 == 5;
}

static bool trampoline(usp_span code, usp_rule *rule) {
    enum { MCONTEXT = 128 + 176 }; /* After the siginfo and the start of the ucontext. */
    /* mov x8, SYS_rt_sigreturn; svc 0 */
    if (!usp_span_has_prefix(code, USP_LITERAL("\x68\x11\x80\xd2\x01\0\0\xd4"))) {
        usp_outermost_rule(&usp_arch_arm64, rule);
        return ends_context(code);
    }
    usp_signal_frame_rule(&usp_arch_arm64, MCONTEXT + MCONTEXT_X0, mcontext_order, rule);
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

/* [bti c] adrp x16, page; ldr x16 or x17, [x16, offset] */
static uint64_t thunk_slot(usp_span code, uint64_t address, uint64_t got) {
    (void)got;
    if (usp_span_has_prefix(code, USP_LITERAL("\x5f\x24\x03\xd5"))) {
        code = usp_span_from(code, 4);
        address += 4;
    }
    if (code.size < 8)
        return 0;
    uint32_t adrp = usp_load32(code.data), ldr = usp_load32(code.data + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003fe) != 0xf9400210)
        return 0;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages = (pages ^ USP_BIT(20)) - USP_BIT(20);
    return (((address >> 12) + pages) << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8;
}

/* Without a mask, the code is in all the bits above the highest address that the system maps. */
static uint64_t address_mask(usp_os os, uint64_t authentication_mask) {
    if (authentication_mask)
        return ~authentication_mask & (USP_BIT(56) - 1);
    unsigned bits = os == USP_OS_IOS ? 36 : os == USP_OS_MACOS || os == USP_OS_WINDOWS ? 47 : 48;
    return USP_BIT(bits) - 1;
}

enum { VECTORS = 4 };
static const usp_context_run context_runs[] = {{USP_ARM64_X0, 29, INTEGER, 8, 8},
                                               {USP_ARM64_FP, 4, CONTROL, 8, 240},
                                               {USP_ARM64_D8, 8, VECTORS, 16, 400},
                                               {0}};

static const usp_context_run breakpad_runs[] = {
    {USP_ARM64_X0, 33, INTEGER, 8, 8}, {USP_ARM64_D8, 8, VECTORS, 16, 412}, {0}};

static const usp_context_layout contexts[] = {
    {context_runs, 0x400000, USP_CONTEXT_MARK_BITS, 0, 272, 912},
    {breakpad_runs, 0x80000000, 0xffffff00, 0, 272, 796},
    {0}};

static void read_sve_regset(usp_span header, usp_registers *registers) {
    enum { VECTOR_LENGTH_AT = 8 };
    if (usp_span_holds(header, VECTOR_LENGTH_AT, sizeof(uint16_t)))
        usp_registers_set(registers, USP_ARM64_VG, usp_load16(header.data + VECTOR_LENGTH_AT) / 8U);
}

/* Before version 15, LLVM describes no epilogue. Seeks one that is followed by more code. */
static bool may_hide_epilogue(usp_span code) {
    enum { MOST_BYTES = 65536 };
    for (size_t at = 0; at + 4 < code.size; at += 4) {
        uint32_t word = usp_load32(code.data + at);
        if (at > MOST_BYTES || (word & 0xff8003ff) == 0x910003ff || /* add sp, sp, #n */
            (word & 0xffe003e0) == 0xa8c003e0 ||                    /* ldp xa, xb, [sp], #n */
            (word & 0xffe003e0) == 0x6cc003e0 ||                    /* ldp da, db, [sp], #n */
            (word & 0xfbf00fe0) == 0xf84007e0 ||                    /* ldr xa or da, [sp], #n */
            (word & 0xffc07fff) == 0xa9407bfd)                      /* ldp x29, x30, [sp, #n] */
            return true;
    }
    return false;
}

static bool read_mcontext(usp_span mcontext, usp_registers *registers) {
    if (!usp_registers_from_regset(&usp_arch_arm64, usp_span_from(mcontext, MCONTEXT_X0),
                                   registers))
        return false;
    usp_span vectors = usp_span_from(mcontext, MCONTEXT_V8);
    for (size_t i = 0; i < 8 && 16 * i + 8 <= vectors.size; i++)
        usp_registers_set(registers, USP_ARM64_D8 + (uint32_t)i, usp_load64(vectors.data + 16 * i));
    return true;
}

static const usp_linux_abi linux_abi = {
    .system_call = {0x01, 0x00, 0x00, 0xd4},
    .system_call_size = 4,
    .result = USP_ARM64_X0,
    .call_number = USP_ARM64_X0 + 8,
    .clone = 220,
    .regset = USP_ORDER(regset),
    .perf = USP_ORDER(perf),
    .perf_mask = USP_BIT(33) - 1,
    .uc_stack_to_sp = 416,
    .thread_pointer_regset = 0x401,
    .vector_regset = 0x405,
    .authentication_regset = 0x406,
    .read_vector_regset = read_sve_regset,
    .read_mcontext = read_mcontext,
    .trampoline = trampoline,
};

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
    .stack_alignment = 16,
    .register_count = USP_COUNT(names),
    .chains_calls = true,
    .callee_saved = CALLEE_SAVED,
    .callee_saved_windows = CALLEE_SAVED,
    .exception_registers = 0xf,
    .register_names = names,
    .register_aliases =
        (const usp_register_alias[]){{"x29", USP_ARM64_FP}, {"x30", USP_ARM64_LR}, {0}},
    .names = (const char *const[]){"arm64", "aarch64", "arm64e", NULL},
    .machine = {[USP_IN_ELF] = 183,
                [USP_IN_PE] = 0xaa64,
                [USP_IN_MACHO] = 0x100000c,
                [USP_IN_MINIDUMP] = 12,
                [USP_IN_OLD_MINIDUMP] = 0x8003},
    .compat = &usp_arch_arm,
    .contexts = contexts,
    .linux_abi = &linux_abi,
    .address_mask = address_mask,
    .from_dwarf = from_dwarf,
    .call_before = call_before,
    .outside_frame = outside_frame,
    .may_hide_epilogue = may_hide_epilogue,
    .thunk_slot = thunk_slot,
    .import_thunk_size = 12,
    .plt_alignment = 4,
    .plt_entry_size = 24,
};
