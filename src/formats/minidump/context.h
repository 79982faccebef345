/* Thread contexts as Windows and the writers of minidumps lay them out. Async-signal-safe. */
#ifndef USP_FORMATS_MINIDUMP_CONTEXT_H
#define USP_FORMATS_MINIDUMP_CONTEXT_H

#include "base/bytes.h"

#include <unspool/registers.h>

/* The CPU that a context's size and flags point to, or USP_CPU_UNKNOWN. Where one CPU has its
 * flags another has a register, so `likeliest` goes first. */
usp_cpu usp_context_cpu(usp_span context, usp_cpu likeliest);

/* As usp_registers_from_windows_context, but also takes what Breakpad writes: its older arm64
 * layout, and flags that name only the CPU. False without a pc and an sp. */
bool usp_context_read(usp_cpu cpu, usp_span context, usp_registers *registers);

/* eflags, rflags or cpsr. False if the context is not of that CPU. */
bool usp_context_flags_register(usp_cpu cpu, usp_span context, uint64_t *value);

/* If an x86-64 context is that of a thread in 32-bit code, gives its registers as x86's. */
bool usp_context_read_compatibility(usp_span context, usp_registers *registers);

#endif
