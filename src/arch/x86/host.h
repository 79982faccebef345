/* 32-bit x86 as the CPU that this library runs on. */
#ifndef USP_ARCH_X86_HOST_H
#define USP_ARCH_X86_HOST_H

#define USP_HOST_CPU USP_CPU_X86
#define USP_HOST_SELF_REGISTERS "arch/x86/self_registers.inc"
#define USP_HOST_PC USP_X86_EIP
#define USP_HOST_SP USP_X86_ESP
#define USP_HOST_FP USP_X86_EBP
#define USP_HOST_HAS_LINK 0

/* In words of Linux's mcontext_t. */
#define USP_HOST_MCONTEXT_PC 14
#define USP_HOST_MCONTEXT_SP 7
#define USP_HOST_MCONTEXT_FP 6

#endif
