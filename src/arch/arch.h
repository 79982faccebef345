/* What the rest of the engine needs to know about a CPU. Async-signal-safe. */
#ifndef USP_ARCH_ARCH_H
#define USP_ARCH_ARCH_H

#include "arch/cpus.h"
#include "arch/rule.h"

#include <unspool/registers.h>

enum { USP_LONGEST_CALL = 8, USP_LONGEST_THUNK = 32 };

typedef enum usp_call_kind {
    USP_NOT_A_CALL,
    USP_CALL_DIRECT,
    USP_CALL_THROUGH_SLOT, /* The target is read from a fixed address. */
    USP_CALL_INDIRECT
} usp_call_kind;

/* The numbers that containers give a CPU. 0 is none, except in a minidump, where it is x86. */
typedef enum usp_container {
    USP_IN_ELF,
    USP_IN_PE,
    USP_IN_MACHO,
    USP_IN_MINIDUMP,
    USP_IN_OLD_MINIDUMP,
    USP_CONTAINERS
} usp_container;

typedef struct usp_register_alias {
    const char *name;
    uint8_t number;
} usp_register_alias;

/* One way to link a frame into the frame-pointer chain. The caller's `fp` is saved `offset` bytes
 * from where this one points, and the return address follows it. */
typedef struct usp_frame_record {
    uint8_t fp;
    int8_t offset;
} usp_frame_record;

typedef struct usp_arch {
    usp_cpu cpu;
    uint8_t word_size;
    uint8_t pc, sp, fp;
    uint8_t link; /* Where a call leaves the return address, or USP_NO_REGISTER for the stack. */
    uint8_t instruction_alignment;
    uint8_t stack_alignment; /* Of the sp at a call, under every convention. */
    uint8_t red_zone;        /* How far below the sp a function may keep data. */
    uint8_t register_count;
    uint8_t mode_bits;      /* Those of a code address that select an instruction set. */
    int8_t record_offset;   /* That of the usual frame record, whose register is `fp`. */
    bool record_ends_frame; /* With a link register: the caller's sp is just above the record. */
    bool chains_calls;      /* By default, compilers give a record to every function that calls. */
    uint8_t other_record_count;
    usp_frame_record other_records[2];
    uint64_t callee_saved;         /* A bit per register, under the ELF and Apple conventions. */
    uint64_t callee_saved_windows; /* The same under Microsoft's. */
    uint64_t exception_registers;  /* Those in which a landing pad is given its exception. */
    /* The authentication code in a return address that another CPU's code has signed. */
    uint64_t guest_authentication_mask;
    const char *const *register_names;
    const usp_register_alias *register_aliases; /* Optional. Ends without a name. */
    const char *const *names; /* Ours, then those of uname and Breakpad. Ends with NULL. */
    uint32_t machine[USP_CONTAINERS];
    const struct usp_arch *compat; /* The 32-bit CPU whose programs it can run, or NULL. */
    const struct usp_context_layout *contexts; /* Ends with one that has no runs. */
    const struct usp_linux_abi *linux_abi;

    /* Optional. The bits of a return address that are not an authentication code, nor
     * `mode_bits`. */
    uint64_t (*address_mask)(usp_os os, uint64_t authentication_mask);

    /* Our number for a DWARF register, or USP_NO_REGISTER. */
    unsigned (*from_dwarf)(uint64_t number);

    /* Whether `before`, the bytes up to `address`, end with a call. Stores its target or slot. */
    usp_call_kind (*call_before)(usp_span before, uint64_t address, uint64_t *target);

    /* For code that keeps the frame-pointer chain: whether the instruction at `code` runs while
     * the function's own record is not linked in. Makes the rule that holds there. */
    bool (*outside_frame)(usp_span code, usp_rule *rule);

    /* Optional. Whether the instruction at `code` can jump to an address that was pushed for it, as
     * the end of a retpoline does. Makes the rule that holds if it does. */
    bool (*jumps_by_return)(usp_span code, usp_rule *rule);

    /* Optional. Whether the instruction at `code` moves the sp down. */
    bool (*opens_frame)(usp_span code);

    /* Optional. Whether code that one row of a table covers may take its frame down and run on.
     * `code` is empty if it is not at hand. */
    bool (*may_hide_epilogue)(usp_span code);

    /* The pointer that a PLT entry or import thunk at `code` jumps through, or 0. */
    uint64_t (*thunk_slot)(usp_span code, uint64_t address, uint64_t got);
    uint8_t import_thunk_size, plt_alignment, plt_entry_size;
} usp_arch;

#define USP_DECLARE_ARCH(name) extern const usp_arch usp_arch_##name;
USP_EACH_CPU(USP_DECLARE_ARCH)

/* Ends with NULL. */
extern const usp_arch *const usp_all_archs[];

/* Each gives NULL for a CPU that cannot be unwound. */
const usp_arch *usp_arch_for(usp_cpu cpu);
const usp_arch *usp_arch_in(usp_container container, uint32_t machine);
const usp_arch *usp_arch_named(const char *name);

static inline usp_cpu usp_cpu_of(const usp_arch *arch) {
    return arch ? arch->cpu : USP_CPU_UNKNOWN;
}

static inline bool usp_has_link(const usp_arch *arch) {
    return arch->link != USP_NO_REGISTER;
}

static inline uint64_t usp_word_mask(const usp_arch *arch) {
    return arch->word_size == 4 ? UINT32_MAX : UINT64_MAX;
}

static inline uint64_t usp_address_mask(const usp_arch *arch, usp_os os,
                                        uint64_t authentication_mask) {
    return arch->address_mask ? arch->address_mask(os, authentication_mask) : usp_word_mask(arch);
}

static inline uint64_t usp_callee_saved(const usp_arch *arch, usp_os os) {
    return os == USP_OS_WINDOWS ? arch->callee_saved_windows : arch->callee_saved;
}

/* Whether this is the rule of a function that ends by jumping to a landing pad, as those of the C++
 * runtime do. Only they save the exception registers and no other that a call may change. */
bool usp_rule_delivers_exception(const usp_arch *arch, const usp_rule *rule);

void usp_outermost_rule(const usp_arch *arch, usp_rule *rule);

/* The rule at a function's first instruction, and throughout one that never touches the stack. */
void usp_leaf_rule(const usp_arch *arch, usp_rule *rule);

/* The rule in the body of a function that keeps the frame-pointer chain. */
void usp_frame_pointer_rule(const usp_arch *arch, usp_rule *rule);

/* The same for any one of the CPU's conventions. */
void usp_frame_record_rule(const usp_arch *arch, usp_frame_record record, usp_rule *rule);

/* Where the usual frame record lies, given the fp. */
static inline uint64_t usp_record_address(const usp_arch *arch, uint64_t fp) {
    return fp + (uint64_t)arch->record_offset;
}

/* The authentication mask that follows from the end of a process's highest mapping. */
uint64_t usp_mask_above(uint64_t end);

#endif
