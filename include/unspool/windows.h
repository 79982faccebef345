/* Windows' CONTEXT, in and out of a cursor. These work on any host, and need no Windows header.
 *
 * `cpu` names the layout: USP_CPU_X86_64 for AMD64's CONTEXT, USP_CPU_X86 for x86's, which is also
 * WOW64_CONTEXT, and USP_CPU_ARM64 for ARM64_NT_CONTEXT. `context` needs no alignment. Both
 * conversions are async-signal-safe, and return USP_ERROR_ARGUMENT for another CPU or if `size` is
 * too small to reach the general registers. */
#ifndef UNSPOOL_WINDOWS_H
#define UNSPOOL_WINDOWS_H

#include <unspool/walk.h>

/* Takes the registers that ContextFlags marks as valid, xmm6 to xmm15 and d8 to d15 included. */
USP_API usp_status usp_registers_from_windows_context(usp_cpu cpu, const void *context, size_t size,
                                                      usp_registers *registers);

/* Stores each known register, in the layout of `registers->cpu`. Every other byte of `context`
 * stays as it is, ContextFlags too, so start from a copy of the context that was walked. */
USP_API usp_status usp_registers_to_windows_context(const usp_registers *registers, void *context,
                                                    size_t size);

#ifdef _WIN32
/* As usp_backtrace_from, for another thread of this process. The thread is suspended only while
 * its registers and stack are copied; the walk then may block, so it analyses code and runs
 * function-table callbacks as needed. `thread` is a HANDLE with THREAD_SUSPEND_RESUME,
 * THREAD_GET_CONTEXT and THREAD_QUERY_INFORMATION. Thread-safe, but the caller must hold no other
 * thread suspended. */
USP_API size_t usp_backtrace_thread(void *thread, void **pcs, size_t capacity, usp_stop *stop);
#endif

#endif
