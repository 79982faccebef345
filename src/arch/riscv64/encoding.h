/* The encodings that both the stepper's questions and the lifter need. Async-signal-safe. */
#ifndef USP_ARCH_RISCV64_ENCODING_H
#define USP_ARCH_RISCV64_ENCODING_H

#include "arch/bit_field.h"

enum { USP_RISCV_AUIPC = 0x17, USP_RISCV_JALR = 0x67, USP_RISCV_JAL = 0x6f };

static inline int32_t usp_riscv_immediate(uint32_t word) {
    return usp_sign_extend(word >> 20, 12);
}

static inline int32_t usp_riscv_upper(uint32_t word) {
    return (int32_t)(word & 0xfffff000);
}

static inline int32_t usp_riscv_jal_distance(uint32_t word) {
    return usp_sign_extend(word >> 31 << 20 | (word & 0xff000) | usp_field(word, 20, 1) << 11 |
                               usp_field(word, 21, 10) << 1,
                           21);
}

/* auipc t1, n; jalr n(t1): a call or jump too far for jal. */
static inline bool usp_riscv_is_far_transfer(uint32_t first, uint32_t second) {
    return (first & 0x7f) == USP_RISCV_AUIPC && (second & 0x707f) == USP_RISCV_JALR &&
           usp_field(first, 7, 5) == usp_field(second, 15, 5);
}

static inline int64_t usp_riscv_far_distance(uint32_t first, uint32_t second) {
    return (int64_t)usp_riscv_upper(first) + usp_riscv_immediate(second);
}

#endif
