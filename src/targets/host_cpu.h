/* The CPU that this library runs on. */
#ifndef USP_TARGETS_HOST_CPU_H
#define USP_TARGETS_HOST_CPU_H

#include <unspool/registers.h>

#if defined(__x86_64__) || defined(_M_X64)
#define USP_HOST_CPU USP_CPU_X86_64
enum { USP_HOST_PC = USP_X86_64_RIP, USP_HOST_SP = USP_X86_64_RSP, USP_HOST_FP = USP_X86_64_RBP };
#elif defined(__i386__) || defined(_M_IX86)
#define USP_HOST_CPU USP_CPU_X86
enum { USP_HOST_PC = USP_X86_EIP, USP_HOST_SP = USP_X86_ESP, USP_HOST_FP = USP_X86_EBP };
#elif defined(__aarch64__)
#define USP_HOST_CPU USP_CPU_ARM64
enum { USP_HOST_PC = USP_ARM64_PC, USP_HOST_SP = USP_ARM64_SP, USP_HOST_FP = USP_ARM64_FP };
#else
#error "unspool runs on x86, x86-64 and arm64"
#endif

#endif
