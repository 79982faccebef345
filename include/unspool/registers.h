/* CPUs, operating systems and register contexts. */
#ifndef UNSPOOL_REGISTERS_H
#define UNSPOOL_REGISTERS_H

#include <unspool/status.h>

typedef uint32_t usp_cpu;
enum {
    USP_CPU_UNKNOWN = 0,
    USP_CPU_X86 = 1,
    USP_CPU_X86_64 = 2,
    USP_CPU_ARM64 = 3,
    USP_CPU_ARM = 4,
    USP_CPU_RISCV64 = 5
};

/* The operating system selects the calling convention and the layout of signal frames. */
typedef uint32_t usp_os;
enum {
    USP_OS_UNKNOWN = 0,
    USP_OS_LINUX = 1,
    USP_OS_ANDROID = 2,
    USP_OS_WINDOWS = 3,
    USP_OS_MACOS = 4,
    USP_OS_IOS = 5
};

/* Indexes into usp_registers.value. General registers have their DWARF numbers. */
enum {
    USP_X86_EAX = 0,
    USP_X86_ECX = 1,
    USP_X86_EDX = 2,
    USP_X86_EBX = 3,
    USP_X86_ESP = 4,
    USP_X86_EBP = 5,
    USP_X86_ESI = 6,
    USP_X86_EDI = 7,
    USP_X86_EIP = 8
};

enum {
    USP_X86_64_RAX = 0,
    USP_X86_64_RDX = 1,
    USP_X86_64_RCX = 2,
    USP_X86_64_RBX = 3,
    USP_X86_64_RSI = 4,
    USP_X86_64_RDI = 5,
    USP_X86_64_RBP = 6,
    USP_X86_64_RSP = 7,
    USP_X86_64_R8 = 8,
    USP_X86_64_R9 = 9,
    USP_X86_64_R10 = 10,
    USP_X86_64_R11 = 11,
    USP_X86_64_R12 = 12,
    USP_X86_64_R13 = 13,
    USP_X86_64_R14 = 14,
    USP_X86_64_R15 = 15,
    USP_X86_64_RIP = 16,
    USP_X86_64_XMM6 = 17, /* xmm6 to xmm15 take two indexes each, low half first. */
    USP_X86_64_MM0 = 37   /* The link register of ARM64EC code. */
};

enum {
    USP_ARM64_X0 = 0, /* x0 to x28 follow in order. */
    USP_ARM64_FP = 29,
    USP_ARM64_LR = 30,
    USP_ARM64_SP = 31,
    USP_ARM64_PC = 32,
    USP_ARM64_D8 = 33, /* d8 to d15 follow in order. */
    USP_ARM64_VG = 41  /* The SVE vector length, in units of 64 bits. */
};

/* A walk clears the bit of the pc that selects Thumb. Floating-point registers are not tracked. */
enum {
    USP_ARM_R0 = 0, /* r0 to r12 follow in order. */
    USP_ARM_R7 = 7, /* The frame pointer of Thumb code, and the one that `fp` means. */
    USP_ARM_R11 = 11,
    USP_ARM_SP = 13,
    USP_ARM_LR = 14,
    USP_ARM_PC = 15
};

/* Floating-point registers are not tracked. */
enum {
    USP_RISCV64_X0 = 0, /* x0 to x31 follow in order. */
    USP_RISCV64_RA = 1,
    USP_RISCV64_SP = 2,
    USP_RISCV64_FP = 8,
    USP_RISCV64_PC = 32,
    USP_RISCV64_VLENB = 33 /* The vector length, in bytes. */
};

enum {
    /* The pc is a return address, not the next instruction of an interrupted thread. */
    USP_REGISTERS_AFTER_CALL = 1
};

/* The registers of one frame. value[i] means something only if bit i of `known` is set. */
typedef struct usp_registers {
    usp_cpu cpu;
    uint32_t flags; /* Those from bit 8 up are the library's own. */
    uint64_t known;
    uint64_t value[48];
} usp_registers;

/* Everything below is async-signal-safe, and returns static strings. */

/* Makes every register unknown. */
USP_API void usp_registers_init(usp_registers *registers, usp_cpu cpu);

/* Sets a register and marks it known. An index past the array is ignored. */
USP_API void usp_registers_set(usp_registers *registers, uint32_t index, uint64_t value);

/* Sets the program counter, stack pointer and frame pointer, whichever the CPU. */
USP_API void usp_registers_set_frame(usp_registers *registers, uint64_t pc, uint64_t sp,
                                     uint64_t fp);

/* "rbx", "x19" and so on, or NULL if the CPU has no such register. */
USP_API const char *usp_register_name(usp_cpu cpu, uint32_t index);

/* "x86", "x86_64", "arm64", "arm", "riscv64" or "unknown". */
USP_API const char *usp_cpu_name(usp_cpu cpu);

/* "linux", "android", "windows", "macos", "ios" or "unknown". */
USP_API const char *usp_os_name(usp_os os);

#endif
