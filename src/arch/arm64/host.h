/* arm64 as the CPU that this library runs on. */
#ifndef USP_ARCH_ARM64_HOST_H
#define USP_ARCH_ARM64_HOST_H

#define USP_HOST_CPU USP_CPU_ARM64
#define USP_HOST_SELF_REGISTERS "arch/arm64/self_registers.inc"
#define USP_HOST_PC USP_ARM64_PC
#define USP_HOST_SP USP_ARM64_SP
#define USP_HOST_FP USP_ARM64_FP
#define USP_HOST_HAS_LINK 1

/* In words of Linux's mcontext_t. */
#define USP_HOST_MCONTEXT_PC 33
#define USP_HOST_MCONTEXT_SP 32
#define USP_HOST_MCONTEXT_FP 30

#endif
