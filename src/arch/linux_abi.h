/* How Linux lays out a CPU's registers, and makes its system calls. Async-signal-safe. */
#ifndef USP_ARCH_LINUX_ABI_H
#define USP_ARCH_LINUX_ABI_H

#include "arch/arch.h"

enum { USP_LONGEST_TRAMPOLINE = 16 };

/* A register, or USP_NO_REGISTER, for each word of a structure. */
typedef struct usp_register_order {
    const uint8_t *registers;
    uint8_t count;
} usp_register_order;

#define USP_ORDER(array) \
    { (array), USP_COUNT(array) }

typedef struct usp_linux_abi {
    uint8_t system_call[4]; /* The instruction, as C libraries write it. */
    uint8_t system_call_size;
    uint8_t result;      /* The register that a system call returns its result in. */
    uint8_t call_number; /* The one that still has the call's number then, or USP_NO_REGISTER. */
    uint8_t call_number_word; /* Or the word of NT_PRSTATUS that has it; 0 if none does. */
    uint16_t close;           /* Needed with that word. */
    uint16_t clone;           /* Needed with that register. */

    usp_register_order regset;      /* All of NT_PRSTATUS, as in cores and from ptrace. */
    usp_register_order perf;        /* By bit of perf's sample_regs_user. */
    uint64_t perf_mask;             /* The bits to ask for. */
    uint16_t uc_stack_to_sp;        /* In a ucontext, how far the saved sp is from uc_stack. */
    uint32_t thread_pointer_regset; /* The set that has the thread pointer, or 0. */
    uint8_t thread_pointer_word;
    uint32_t vector_regset;         /* The set that tells the length of vectors, or 0. */
    uint32_t authentication_regset; /* The one with the masks for data and code, or 0. */

    void (*read_vector_regset)(usp_span regset, usp_registers *registers);
    bool (*read_mcontext)(usp_span mcontext, usp_registers *registers);

    /* Whether `code` begins something that functions return to although it never called them: the
     * return from a signal handler, or the end of a makecontext stack. Makes its rule. */
    bool (*trampoline)(usp_span code, usp_rule *rule);
} usp_linux_abi;

/* Reads a word from `words` for each register in `order`. False if there are too few. */
bool usp_registers_from_words(const usp_arch *arch, usp_span words, usp_register_order order,
                              usp_registers *registers);

static inline bool usp_registers_from_regset(const usp_arch *arch, usp_span regset,
                                             usp_registers *registers) {
    return usp_registers_from_words(arch, regset, arch->linux_abi->regset, registers);
}

/* The rule for a signal frame that holds these registers from `offset` bytes above the sp. */
void usp_signal_frame_rule(const usp_arch *arch, int32_t offset, usp_register_order order,
                           usp_rule *rule);

#endif
