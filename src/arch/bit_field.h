/* The fields of an instruction. */
#ifndef USP_ARCH_BIT_FIELD_H
#define USP_ARCH_BIT_FIELD_H

#include "base/compiler.h"

static inline uint32_t usp_field(uint32_t word, unsigned lowest, unsigned width) {
    return word >> lowest & ((1U << width) - 1);
}

static inline int32_t usp_sign_extend(uint32_t value, unsigned width) {
    uint32_t sign = 1U << (width - 1);
    return (int32_t)((value ^ sign) - sign);
}

#endif
