#include "formats/macho/compact.h"

enum { X64_FRAME = 1, X64_FRAMELESS = 2, X64_INDIRECT = 3, X64_DWARF = 4 };
enum { ARM64_FRAMELESS = 2, ARM64_DWARF = 3, ARM64_FRAME = 4 };

/* Encodings number these from 1. */
static const uint8_t x64_registers[] = {USP_X86_64_RBX, USP_X86_64_R12, USP_X86_64_R13,
                                        USP_X86_64_R14, USP_X86_64_R15, USP_X86_64_RBP};

static uint32_t bits(uint32_t encoding, unsigned lowest, unsigned count) {
    return (encoding >> lowest) & ((1U << count) - 1);
}

bool usp_compact_is_dwarf(usp_cpu cpu, uint32_t encoding) {
    return bits(encoding, 24, 4) == (cpu == USP_CPU_ARM64 ? ARM64_DWARF : X64_DWARF);
}

/* Five slots, each empty or with a register, begin some words below rbp. */
static bool x64_frame(uint32_t encoding, usp_rule *rule) {
    usp_frame_pointer_rule(&usp_arch_x86_64, rule);
    int32_t offset = -16 - 8 * (int32_t)bits(encoding, 16, 8);
    for (unsigned slot = 0; slot < 5; slot++, offset += 8) {
        uint32_t number = bits(encoding, 3 * slot, 3);
        if (number >= USP_COUNT(x64_registers))
            return false;
        if (number)
            usp_rule_set(rule, x64_registers[number - 1], usp_at(USP_CFA, offset));
    }
    return true;
}

/* The pushed registers are a permutation in a mixed radix: each digit picks among those left. */
static bool x64_frameless(uint32_t encoding, uint32_t frame_size, usp_rule *rule) {
    uint32_t count = bits(encoding, 10, 3), permutation = bits(encoding, 0, 10), digits[6];
    if (count > 6 || frame_size < 8 * count + 8 || frame_size > INT32_MAX)
        return false;
    for (uint32_t i = count; i-- > 0; permutation /= 6 - i)
        digits[i] = permutation % (6 - i);
    usp_rule_init(rule, usp_is(USP_X86_64_RSP, (int32_t)frame_size));
    usp_rule_set(rule, USP_X86_64_RIP, usp_at(USP_CFA, -8));
    uint8_t left[6];
    memcpy(left, x64_registers, sizeof left);
    for (uint32_t i = 0; i < count; i++) {
        usp_rule_set(rule, left[digits[i]], usp_at(USP_CFA, -8 - 8 * (int32_t)(count - i)));
        memmove(left + digits[i], left + digits[i] + 1, 5 - digits[i]);
    }
    return true;
}

static void arm64_saved_pairs(uint32_t encoding, int32_t offset, usp_rule *rule) {
    for (unsigned pair = 0; pair < 9; pair++) {
        bool is_float = pair >= 5;
        unsigned first = is_float ? USP_ARM64_D8 + 2 * (pair - 5) : 19 + 2 * pair;
        if (!bits(encoding, is_float ? pair + 3 : pair, 1))
            continue;
        usp_rule_set(rule, first, usp_at(USP_CFA, offset - 8));
        usp_rule_set(rule, first + 1, usp_at(USP_CFA, offset - 16));
        offset -= 16;
    }
}

static bool arm64_rule(uint32_t encoding, usp_rule *rule) {
    uint32_t mode = bits(encoding, 24, 4);
    if (mode == ARM64_FRAME) {
        usp_rule_init(rule, usp_is(USP_ARM64_FP, 16));
        usp_rule_set(rule, USP_ARM64_FP, usp_at(USP_CFA, -16));
        usp_rule_set(rule, USP_ARM64_LR, usp_at(USP_CFA, -8));
    } else {
        usp_rule_init(rule, usp_is(USP_ARM64_SP, 16 * (int32_t)bits(encoding, 12, 12)));
    }
    /* arm64e signs without saying so, and stripping does no harm. */
    rule->flags |= USP_RULE_SIGNED_RETURN;
    arm64_saved_pairs(encoding, mode == ARM64_FRAME ? -16 : 0, rule);
    return mode == ARM64_FRAME || mode == ARM64_FRAMELESS;
}

usp_lookup usp_compact_rule(const usp_image *image, uint32_t encoding, uint64_t start,
                            usp_answer *answer) {
    uint32_t mode = bits(encoding, 24, 4), size_field = bits(encoding, 16, 8);
    answer->problem_offset = start - image->base;
    bool is_valid = false;
    if (!mode)
        return USP_LOOKUP_NONE;
    if (image->arch->cpu == USP_CPU_ARM64) {
        is_valid = arm64_rule(encoding, &answer->rule);
    } else if (mode == X64_FRAME) {
        is_valid = x64_frame(encoding, &answer->rule);
    } else if (mode == X64_FRAMELESS) {
        is_valid = x64_frameless(encoding, 8 * size_field, &answer->rule);
    } else if (mode ==
               X64_INDIRECT) { /* The size is the operand of "sub rsp, n" in the prologue. */
        usp_span operand = usp_image_bytes(image, start + size_field, 4);
        if (operand.size < 4) {
            answer->problem = "the frame's size is in code that cannot be read";
            return USP_LOOKUP_UNREADABLE;
        }
        is_valid = x64_frameless(encoding, usp_load32(operand.data) + 8 * bits(encoding, 13, 3),
                                 &answer->rule);
    }
    answer->problem = is_valid ? NULL : "an encoding is invalid";
    return is_valid ? USP_LOOKUP_BODY_ONLY : USP_LOOKUP_DAMAGED;
}
