/* The length of x86 instructions that are newer than the decoder. */
#ifndef USP_ARCH_X86_LENGTH_H
#define USP_ARCH_X86_LENGTH_H

#include "base/bytes.h"

/* For VEX, EVEX and two- and three-byte opcodes with a ModRM byte, which is where all extensions
 * go. 0 for anything else. */
size_t usp_x86_extension_length(usp_span code, bool is_64_bit);

#endif
