/* Recognising a few x86 instructions by their bytes, in 32-bit and 64-bit code alike. Unlike the
 * decoder, this is async-signal-safe. */
#ifndef USP_ARCH_X86_PATTERNS_H
#define USP_ARCH_X86_PATTERNS_H

#include "arch/arch.h"

/* As the functions of usp_arch. */
usp_call_kind usp_x86_call_before(const usp_arch *arch, usp_span before, uint64_t address,
                                  uint64_t *target);
bool usp_x86_jumps_by_return(const usp_arch *arch, usp_span code, usp_rule *rule);
uint64_t usp_x86_thunk_slot(const usp_arch *arch, usp_span code, uint64_t address, uint64_t got);
bool usp_x86_outside_frame(const usp_arch *arch, usp_span code, usp_rule *rule);

/* `code` without a leading endbr32 or endbr64. */
usp_span usp_x86_skip_endbr(usp_span code);

/* The length of a ModRM byte at the start of `code` with its SIB byte and displacement, or 0. */
size_t usp_x86_operand_length(usp_span code);

#endif
