/* 32-bit ARM as the CPU that this library runs on. */
#ifndef USP_ARCH_ARM_HOST_H
#define USP_ARCH_ARM_HOST_H

#define USP_HOST_CPU USP_CPU_ARM
#define USP_HOST_SELF_REGISTERS "arch/arm/self_registers.inc"
#define USP_HOST_PC USP_ARM_PC
#define USP_HOST_SP USP_ARM_SP
#define USP_HOST_FP USP_ARM_R7
#define USP_HOST_HAS_LINK 1

/* In words of Linux's mcontext_t. */
#define USP_HOST_MCONTEXT_PC 18
#define USP_HOST_MCONTEXT_SP 16
#define USP_HOST_MCONTEXT_FP 10

#endif
