/* The encodings that both the stepper's questions and the lifter need. A 32-bit Thumb instruction
 * is given with its first halfword on top. Async-signal-safe. */
#ifndef USP_ARCH_ARM_ENCODING_H
#define USP_ARCH_ARM_ENCODING_H

#include "arch/bit_field.h"
#include "base/bytes.h"

static inline uint32_t usp_load_thumb32(const uint8_t *at) {
    return (uint32_t)usp_load16(at) << 16 | usp_load16(at + 2);
}

static inline uint32_t usp_rotate_right(uint32_t value, unsigned count) {
    return value >> count | value << (-count & 31);
}

static inline uint32_t usp_a32_immediate(uint32_t word) {
    return usp_rotate_right(word & 0xff, 2 * usp_field(word, 8, 4));
}

/* Of b, bl and blx at `address`. */
static inline uint32_t usp_a32_target(uint32_t word, uint32_t address) {
    uint32_t half = word >> 28 == 15 ? 2 * usp_field(word, 24, 1) : 0;
    return address + 8 + (uint32_t)usp_sign_extend(usp_field(word, 0, 24) << 2, 26) + half;
}

/* Of b.w, bl and blx at `address`. */
static inline uint32_t usp_thumb_target(uint32_t word, uint32_t address) {
    uint32_t sign = usp_field(word, 26, 1);
    uint32_t distance = sign << 24 | (usp_field(word, 13, 1) ^ sign ^ 1) << 23 |
                        (usp_field(word, 11, 1) ^ sign ^ 1) << 22 | usp_field(word, 16, 10) << 12 |
                        usp_field(word, 0, 11) << 1;
    uint32_t pc = word & 0x1000 ? address + 4 : (address + 4) & ~3U;
    return pc + (uint32_t)usp_sign_extend(distance, 25);
}

#endif
