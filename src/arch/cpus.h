/* The CPUs that can be unwound, and the one that this library runs on. */
#ifndef USP_ARCH_CPUS_H
#define USP_ARCH_CPUS_H

/* Each has a folder that defines usp_arch_NAME and usp_lifter_NAME. */
#define USP_EACH_CPU(visit) visit(x86_64) visit(arm64) visit(x86) visit(arm) visit(riscv64)

#define USP_CPU_NAMES "x86, x86_64, arm, arm64 and riscv64"

/* USP_HOST_CPU, and the USP_HOST_ numbers of its pc, sp and fp. */
#if defined(__x86_64__) || defined(_M_X64)
#include "arch/x86_64/host.h"
#elif defined(__i386__) || defined(_M_IX86)
#include "arch/x86/host.h"
#elif defined(__aarch64__)
#include "arch/arm64/host.h"
#elif defined(__arm__)
#include "arch/arm/host.h"
#elif defined(__riscv) && __riscv_xlen == 64
#include "arch/riscv64/host.h"
#else
#error "unspool does not run on this CPU"
#endif

#endif
