/* The Thumb instruction set, with Thumb-2. */
#include "arch/arm/decode.h"

enum { SP = USP_ARM_SP, LR = USP_ARM_LR, PC = USP_ARM_PC };

static void take_address(usp_arm_instruction *out, unsigned reg, uint32_t distance) {
    out->literal = (out->pc & ~3U) + distance;
    out->takes_address = true;
    usp_arm_set(out, reg, USP_ZERO, out->literal);
}

static void compare(usp_arm_instruction *out, unsigned reg, uint32_t value) {
    out->tested = (uint8_t)reg;
    out->limit = value;
}

static void access_word(usp_arm_instruction *out, bool loads, unsigned reg, unsigned base,
                        uint32_t words) {
    usp_arm_access how = {loads,
                          .is_before = true,
                          .size = 4,
                          .first = reg,
                          .second = USP_NO_REGISTER,
                          .base = base,
                          .offset = (int32_t)(4 * words)};
    usp_arm_load_or_store(out, &how);
}

static void shift_or_sum(uint32_t half, usp_arm_instruction *out) {
    unsigned rd = half & 7, rn = usp_field(half, 3, 3), third = usp_field(half, 6, 3);
    bool subtracts = usp_field(half, 9, 1);
    if (half >> 6 == 0) /* movs */
        usp_arm_set(out, rd, rn, 0);
    else if (half >> 11 != 3)
        usp_arm_clobber(out, rd);
    else if (usp_field(half, 10, 1))
        usp_arm_set(out, rd, rn, subtracts ? 0 - third : third);
    else
        usp_arm_sum(out, subtracts, rd, rn, third, 0);
}

static void on_byte(uint32_t half, usp_arm_instruction *out) {
    enum { MOV, CMP, ADD, SUB };
    unsigned opcode = usp_field(half, 11, 2), rd = usp_field(half, 8, 3), value = half & 0xff;
    if (opcode == CMP)
        compare(out, rd, value);
    else
        usp_arm_set(out, rd, opcode == MOV ? USP_ZERO : rd, opcode == SUB ? 0 - value : value);
}

static void on_registers(uint32_t half, usp_arm_instruction *out) {
    enum { ADD = 4, CMP, MOV, BX, COMPARISONS = 1 << 8 | 1 << 10 | 1 << 11 };
    unsigned opcode = usp_field(half, 8, 3), rm = usp_field(half, 3, 4);
    unsigned rd = usp_field(half, 7, 1) << 3 | (half & 7);
    if (usp_field(half, 11, 1)) {
        access_word(out, true, opcode, PC, half & 0xff);
    } else if (opcode < ADD) {
        if (!(COMPARISONS >> usp_field(half, 6, 4) & 1))
            usp_arm_clobber(out, half & 7);
    } else if (opcode == ADD) {
        usp_arm_sum(out, false, rd, rd, rm, 0);
    } else if (opcode == MOV) {
        usp_arm_set(out, rd, rm, 0);
    } else if (half == 0x4778) { /* bx pc */
        usp_arm_transfer(out, USP_FLOW_JUMP, out->pc & ~3U);
        out->changes_mode = true;
    } else if (opcode == BX && usp_field(half, 7, 1)) {
        usp_arm_call_via(out, rm);
    } else if (opcode == BX) {
        usp_arm_set(out, PC, rm, 0);
    }
}

static void miscellaneous(uint32_t half, usp_arm_instruction *out) {
    enum { PUSH = 0x092d0000, POP = 0x08bd0000, ALWAYS = 14 };
    uint32_t bytes = 4 * (half & 0x7f), extra = usp_field(half, 8, 1);
    if (half >> 8 == 0xb0) {
        usp_arm_set(out, SP, SP, half & 0x80 ? 0 - bytes : bytes);
    } else if ((half & 0xf500) == 0xb100) { /* cbz, cbnz */
        usp_arm_transfer(out, USP_FLOW_BRANCH,
                         out->pc + (usp_field(half, 9, 1) << 6 | usp_field(half, 3, 5) << 1));
    } else if ((half & 0xf700) == 0xb200) { /* uxtb, rev and their kin */
        usp_arm_clobber(out, half & 7);
    } else if (half >> 9 == 0x5a) {
        usp_arm_load_or_store_many(out, PUSH | extra << LR | (half & 0xff));
    } else if (half >> 9 == 0x5e) {
        usp_arm_load_or_store_many(out, POP | extra << PC | (half & 0xff));
    } else if (half >> 8 == 0xbe) { /* bkpt */
        out->lifted.flow = USP_FLOW_STOP;
    } else if (half >> 8 == 0xbf && (half & 15) && usp_field(half, 4, 4) < ALWAYS) { /* it */
        out->block_length = (uint8_t)(4 - usp_lowest_bit(half & 15));
    }
}

static void branch(uint32_t half, usp_arm_instruction *out) {
    if (half >> 8 == 0xde) { /* udf */
        out->lifted.flow = USP_FLOW_STOP;
    } else if (half >> 8 == 0xdf) {
        usp_arm_system_call(out);
    } else {
        out->is_conditional = half >> 12 == 0xd;
        unsigned width = out->is_conditional ? 8 : 11;
        int32_t distance = 2 * usp_sign_extend(usp_field(half, 0, width), width);
        usp_arm_transfer(out, USP_FLOW_JUMP, out->pc + (uint32_t)distance);
    }
}

static void narrow(uint32_t half, usp_arm_instruction *out) {
    enum { UPWARD_WITH_UPDATE = 0x08a00000 };
    unsigned group = half >> 12, low = half & 7, high = usp_field(half, 8, 3);
    bool loads = usp_field(half, 11, 1);
    if (group <= 1)
        shift_or_sum(half, out);
    else if (group <= 3)
        on_byte(half, out);
    else if (group == 4)
        on_registers(half, out);
    else if (group == 6)
        access_word(out, loads, low, usp_field(half, 3, 3), usp_field(half, 6, 5));
    else if (group <= 8) /* Indexed accesses, bytes and halfwords. */
        usp_arm_clobber(out, loads || half >> 9 == 0x2b ? low : USP_NO_REGISTER);
    else if (group == 9)
        access_word(out, loads, high, SP, half & 0xff);
    else if (half >> 11 == 0x14)
        take_address(out, high, 4 * (half & 0xff));
    else if (group == 10)
        usp_arm_set(out, high, SP, 4 * (half & 0xff));
    else if (group == 11)
        miscellaneous(half, out);
    else if (group == 12)
        usp_arm_load_or_store_many(out, UPWARD_WITH_UPDATE | (uint32_t)loads << 20 | high << 16 |
                                            (half & 0xff));
    else
        branch(half, out);
}

static void clobber_unless_pc(usp_arm_instruction *out, uint32_t word, unsigned lowest) {
    if (usp_field(word, lowest, 4) != PC)
        usp_arm_clobber(out, usp_field(word, lowest, 4));
}

static void pair_or_table(uint32_t word, usp_arm_instruction *out) {
    bool loads = usp_field(word, 20, 1);
    if (word & 0x01200000) { /* ldrd, strd */
        int32_t offset = (int32_t)(word & 0xff) * (usp_field(word, 23, 1) ? 4 : -4);
        usp_arm_access how = {loads,
                              .is_before = usp_field(word, 24, 1),
                              .updates = usp_field(word, 21, 1),
                              .size = 4,
                              .first = usp_field(word, 12, 4),
                              .second = usp_field(word, 8, 4),
                              .base = usp_field(word, 16, 4),
                              .offset = offset};
        usp_arm_load_or_store(out, &how);
    } else if ((word & 0xfff0ffe0) == 0xe8d0f000) {
        usp_arm_clobber(out, PC);
        out->tested = word & 15;
        if (usp_field(word, 16, 4) == PC)
            out->table = word & 0x10 ? USP_ARM_HALFWORD_TABLE : USP_ARM_BYTE_TABLE;
    } else { /* ldrex, strex */
        clobber_unless_pc(out, word, loads ? 12 : usp_field(word, 23, 1) ? 0 : 8);
    }
}

static uint32_t immediate12(uint32_t word) {
    return usp_field(word, 26, 1) << 11 | usp_field(word, 12, 3) << 8 | (word & 0xff);
}

static uint32_t expand(uint32_t value) {
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    return value >> 10 ? usp_rotate_right(0x80 | (value & 0x7f), value >> 7)
                       : (value & 0xff) * patterns[value >> 8];
}

/* With a shifted register, or with a constant that `expand` gives. */
static void data_processing(uint32_t word, bool is_immediate, usp_arm_instruction *out) {
    enum { ORR = 2, ORN = 3, ADD = 8, SUB = 13 };
    unsigned opcode = usp_field(word, 21, 4), rn = usp_field(word, 16, 4);
    unsigned rd = usp_field(word, 8, 4),
             shift = usp_field(word, 12, 3) << 2 | usp_field(word, 6, 2);
    uint32_t value = expand(immediate12(word));
    bool is_sum = opcode == ADD || opcode == SUB, shifts_left = !is_immediate && !(word & 0x30);
    if (rd == PC && is_immediate && opcode == SUB)
        compare(out, rn, value);
    if (rd == PC) /* A comparison. */
        return;
    if (is_immediate && is_sum)
        usp_arm_set(out, rd, rn, opcode == SUB ? 0 - value : value);
    else if (is_immediate && rn == PC && (opcode == ORR || opcode == ORN)) /* mov, mvn */
        usp_arm_set(out, rd, USP_ZERO, opcode == ORN ? ~value : value);
    else if (shifts_left && is_sum)
        usp_arm_sum(out, opcode == SUB, rd, rn, word & 15, shift);
    else if (shifts_left && !shift && rn == PC && opcode == ORR)
        usp_arm_set(out, rd, word & 15, 0);
    else
        usp_arm_clobber(out, rd);
}

static void on_plain_immediate(uint32_t word, usp_arm_instruction *out) {
    enum { ADDW = 0, MOVW = 4, SUBW = 10, MOVT = 12 };
    unsigned opcode = usp_field(word, 20, 5), rn = usp_field(word, 16, 4),
             rd = usp_field(word, 8, 4);
    uint32_t value = immediate12(word), addend = opcode == SUBW ? 0 - value : value;
    if ((opcode == ADDW || opcode == SUBW) && rn == PC)
        take_address(out, rd, addend);
    else if (opcode == ADDW || opcode == SUBW)
        usp_arm_set(out, rd, rn, addend);
    else if (opcode == MOVW)
        usp_arm_set(out, rd, USP_ZERO, rn << 12 | value);
    else if (opcode == MOVT) /* It fills what movw left clear. */
        usp_arm_set(out, rd, rd, (rn << 12 | value) << 16);
    else
        clobber_unless_pc(out, word, 8);
}

static void control(uint32_t word, uint32_t address, usp_arm_instruction *out) {
    if (word & 0x5000) { /* b.w, bl, blx */
        usp_arm_transfer(out, word & 0x4000 ? USP_FLOW_CALL : USP_FLOW_JUMP,
                         usp_thumb_target(word, address));
        out->changes_mode = !(word & 0x1000);
    } else if (usp_field(word, 23, 3) != 7) {
        uint32_t distance = usp_field(word, 26, 1) << 20 | usp_field(word, 11, 1) << 19 |
                            usp_field(word, 13, 1) << 18 | usp_field(word, 16, 6) << 12 |
                            usp_field(word, 0, 11) << 1;
        usp_arm_transfer(out, USP_FLOW_JUMP, out->pc + (uint32_t)usp_sign_extend(distance, 21));
        out->is_conditional = true;
    } else if ((word & 0xfff0f000) == 0xf7f0a000) { /* udf.w */
        out->lifted.flow = USP_FLOW_STOP;
    } else if ((word & 0xffe0f000) == 0xf3e08000) { /* mrs */
        clobber_unless_pc(out, word, 8);
    }
}

static void single_access(uint32_t word, usp_arm_instruction *out) {
    usp_arm_access how = {usp_field(word, 20, 1),
                          .is_before = true,
                          .size = 1U << usp_field(word, 21, 2),
                          .first = usp_field(word, 12, 4),
                          .second = USP_NO_REGISTER,
                          .base = usp_field(word, 16, 4)};
    if (how.first == PC && how.size != 4) /* pld */
        return;
    if (how.base == PC || usp_field(word, 23, 1)) {
        how.offset = (int32_t)(word & 0xfff) * (usp_field(word, 23, 1) ? 1 : -1);
    } else if (usp_field(word, 11, 1)) {
        how.offset = (int32_t)(word & 0xff) * (usp_field(word, 9, 1) ? 1 : -1);
        how.is_before = usp_field(word, 10, 1);
        how.updates = usp_field(word, 8, 1);
    } else {
        how.is_indexed = true;
    }
    usp_arm_load_or_store(out, &how);
}

static void wide(uint32_t word, uint32_t address, usp_arm_instruction *out) {
    if ((word & 0xfe400000) == 0xe8000000) {
        usp_arm_load_or_store_many(out, word);
    } else if (word >> 25 == 0x74) {
        pair_or_table(word, out);
    } else if (word >> 25 == 0x75) {
        data_processing(word, false, out);
    } else if (usp_field(word, 26, 2) == 3) {
        usp_arm_coprocessor(out, word);
    } else if (word >> 27 == 0x1e) {
        if (word & 0x8000)
            control(word, address, out);
        else if (usp_field(word, 25, 1))
            on_plain_immediate(word, out);
        else
            data_processing(word, true, out);
    } else if ((word & 0xff100000) == 0xf9000000) {
        usp_arm_vector_access(out, word);
    } else if (word >> 25 == 0x7c) {
        single_access(word, out);
    } else { /* Shifts, extensions and products, of which the long ones have two results. */
        clobber_unless_pc(out, word, 8);
        if (word >> 23 == 0x1f7)
            clobber_unless_pc(out, word, 12);
    }
}

void usp_thumb_decode(usp_span code, uint32_t address, usp_arm_instruction *out) {
    uint32_t half = code.size >= 2 ? usp_load16(code.data) : 0;
    bool is_wide = half >= 0xe800;
    out->pc = address + 4;
    out->lifted.length = is_wide ? 4 : 2;
    bool is_filler = code.size >= 4 && usp_load32(code.data) + 1 <= 1;
    out->lifted.is_padding = is_filler;
    if (code.size < out->lifted.length || is_filler)
        out->lifted.flow = USP_FLOW_INVALID;
    else if (is_wide ? usp_load_thumb32(code.data) == 0xf3af8000
                     : !half || half == 0xbf00 || half == 0x46c0)
        out->lifted.is_padding = true;
    else if (is_wide)
        wide(usp_load_thumb32(code.data), address, out);
    else
        narrow(half, out);
}
