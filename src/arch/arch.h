/* What the rest of the engine needs to know about a CPU. Async-signal-safe. */
#ifndef USP_ARCH_ARCH_H
#define USP_ARCH_ARCH_H

#include "arch/rule.h"

#include <unspool/registers.h>

enum { USP_LONGEST_CALL = 8, USP_LONGEST_TRAMPOLINE = 12 };

typedef enum usp_call_kind { USP_NOT_A_CALL, USP_CALL_DIRECT, USP_CALL_INDIRECT } usp_call_kind;

typedef struct usp_arch {
    usp_cpu cpu;
    uint8_t word_size;
    uint8_t pc, sp, fp;
    uint8_t link; /* Where a call leaves the return address, or USP_NO_REGISTER for the stack. */
    uint8_t instruction_alignment;
    uint8_t register_count;
    const char *const *register_names;
    uint64_t callee_saved;         /* A bit per register, under the ELF and Apple conventions. */
    uint64_t callee_saved_windows; /* The same under Microsoft's. */
    uint8_t system_call[4];        /* The instruction, as Linux's C libraries write it. */
    uint8_t system_call_size;

    /* Our number for a DWARF register, or USP_NO_REGISTER. */
    unsigned (*from_dwarf)(uint64_t number);

    /* Whether `before`, the bytes up to `address`, end with a call. Stores a direct call's target.
     */
    usp_call_kind (*call_before)(usp_span before, uint64_t address, uint64_t *target);

    /* Whether `code` begins something that functions return to although it never called them:
     * Linux's return from a signal handler, or the end of a makecontext stack. Makes its rule. */
    bool (*trampoline)(usp_span code, usp_rule *rule);

    /* For code that keeps the frame-pointer chain: whether the instruction at `code` runs while
     * the function's own record is not linked in. Makes the rule that holds there. */
    bool (*outside_frame)(usp_span code, usp_rule *rule);

    /* Registers from the kernel's NT_PRSTATUS set, as in cores and from ptrace. */
    bool (*from_linux_regset)(usp_span regset, usp_registers *registers);

    /* Registers from a signal handler's mcontext_t. */
    bool (*from_linux_mcontext)(usp_span mcontext, usp_registers *registers);
} usp_arch;

extern const usp_arch usp_arch_x86, usp_arch_x86_64, usp_arch_arm64;

/* NULL for an unknown CPU. */
const usp_arch *usp_arch_for(usp_cpu cpu);

static inline uint64_t usp_callee_saved(const usp_arch *arch, usp_os os) {
    return os == USP_OS_WINDOWS ? arch->callee_saved_windows : arch->callee_saved;
}

/* The rule for a kernel's signal frame, which holds the registers listed in `order`, a word each,
 * from `offset` bytes above the stack pointer. */
void usp_signal_frame_rule(const usp_arch *arch, int32_t offset, usp_span order, usp_rule *rule);

/* Reads a word from `words` for each register in `order`. False if there are too few. */
bool usp_registers_from_words(const usp_arch *arch, usp_span words, usp_span order,
                              usp_registers *registers);

void usp_outermost_rule(const usp_arch *arch, usp_rule *rule);

/* The rule at a function's first instruction, and throughout one that never touches the stack. */
void usp_leaf_rule(const usp_arch *arch, usp_rule *rule);

/* The rule in the body of a function that keeps the frame-pointer chain. */
void usp_frame_pointer_rule(const usp_arch *arch, usp_rule *rule);

#endif
