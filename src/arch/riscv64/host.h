/* 64-bit RISC-V as the CPU that this library runs on. */
#ifndef USP_ARCH_RISCV64_HOST_H
#define USP_ARCH_RISCV64_HOST_H

#define USP_HOST_CPU USP_CPU_RISCV64
#define USP_HOST_SELF_REGISTERS "arch/riscv64/self_registers.inc"
#define USP_HOST_PC USP_RISCV64_PC
#define USP_HOST_SP USP_RISCV64_SP
#define USP_HOST_FP USP_RISCV64_FP
#define USP_HOST_HAS_LINK 1

/* In words of Linux's mcontext_t. */
#define USP_HOST_MCONTEXT_PC 0
#define USP_HOST_MCONTEXT_SP 2
#define USP_HOST_MCONTEXT_FP 8

#endif
