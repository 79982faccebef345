/* x86-64 as the CPU that this library runs on. */
#ifndef USP_ARCH_X86_64_HOST_H
#define USP_ARCH_X86_64_HOST_H

#define USP_HOST_CPU USP_CPU_X86_64
#define USP_HOST_SELF_REGISTERS "arch/x86_64/self_registers.inc"
#define USP_HOST_PC USP_X86_64_RIP
#define USP_HOST_SP USP_X86_64_RSP
#define USP_HOST_FP USP_X86_64_RBP
#define USP_HOST_HAS_LINK 0

/* In words of Linux's mcontext_t. */
#define USP_HOST_MCONTEXT_PC 16
#define USP_HOST_MCONTEXT_SP 15
#define USP_HOST_MCONTEXT_FP 10

#endif
