#include "arch/arm/decode.h"

enum { SP = USP_ARM_SP, LR = USP_ARM_LR, PC = USP_ARM_PC };

static void leave_via(usp_arm_instruction *out, unsigned reg, bool returns) {
    out->lifted.flow = returns ? USP_FLOW_RETURN : USP_FLOW_JUMP;
    out->lifted.via = (uint8_t)reg;
}

void usp_arm_clobber(usp_arm_instruction *out, unsigned reg) {
    if (reg == PC)
        leave_via(out, USP_NO_REGISTER, false);
    else if (reg != USP_NO_REGISTER)
        out->lifted.clobbered |= USP_BIT(reg);
}

void usp_arm_set(usp_arm_instruction *out, unsigned reg, unsigned base, uint32_t addend) {
    if (reg == PC)
        leave_via(out, addend || base >= PC ? USP_NO_REGISTER : base, base == LR && !addend);
    else if (base == PC)
        usp_emit(&out->lifted, USP_OP_SET, reg, USP_ZERO, (int32_t)(out->pc + addend));
    else
        usp_emit(&out->lifted, USP_OP_SET, reg, base, (int32_t)addend);
}

void usp_arm_sum(usp_arm_instruction *out, bool subtracts, unsigned reg, unsigned base,
                 unsigned other, unsigned shift) {
    if (reg == PC || base == PC || other == PC)
        usp_arm_clobber(out, reg);
    else if (other == SP && !subtracts && !shift)
        usp_emit_sum(&out->lifted, false, reg, other, base, 0);
    else
        usp_emit_sum(&out->lifted, subtracts, reg, base, other, shift);
}

void usp_arm_transfer(usp_arm_instruction *out, usp_flow flow, uint32_t target) {
    out->lifted.flow = (uint8_t)flow;
    out->lifted.target = target;
}

void usp_arm_call_via(usp_arm_instruction *out, unsigned reg) {
    out->lifted.flow = USP_FLOW_CALL;
    out->lifted.via = (uint8_t)reg;
}

void usp_arm_system_call(usp_arm_instruction *out) {
    usp_emit(&out->lifted, USP_OP_SYSTEM_CALL, 0, 0, 0);
    usp_arm_clobber(out, USP_ARM_R0);
}

static void note_literal(usp_arm_instruction *out, int32_t offset, unsigned size) {
    out->literal = (out->pc & ~3U) + (uint32_t)offset;
    out->literal_size = (uint8_t)size;
}

static void access_one(usp_arm_instruction *out, const usp_arm_access *how, unsigned reg,
                       int32_t offset) {
    bool is_followed = how->size == 4 && how->base != PC && !(how->is_indexed && how->is_before);
    if (reg == USP_NO_REGISTER)
        return;
    if (!is_followed) {
        usp_arm_clobber(out, how->loads ? reg : USP_NO_REGISTER);
    } else if (how->loads && reg == PC) {
        usp_emit(&out->lifted, USP_OP_LOAD, USP_SCRATCH, how->base, offset);
        leave_via(out, USP_SCRATCH, how->base == SP);
    } else {
        usp_emit(&out->lifted, how->loads ? USP_OP_LOAD : USP_OP_STORE, reg, how->base, offset);
    }
}

void usp_arm_load_or_store(usp_arm_instruction *out, const usp_arm_access *how) {
    bool is_pair = how->second != USP_NO_REGISTER, updates = how->updates && how->base != PC;
    if (how->base == PC && how->loads && !how->is_indexed) {
        note_literal(out, how->offset, is_pair ? 8 : how->size);
        if (!is_pair && how->size == 4 && how->first != PC) {
            out->literal_register = (uint8_t)how->first;
            return;
        }
    }
    int32_t offset = how->updates ? 0 : how->offset;
    if (updates && how->is_indexed)
        usp_arm_clobber(out, how->base);
    else if (updates && how->is_before)
        usp_arm_set(out, how->base, how->base, (uint32_t)how->offset);
    /* ldrd r0, r1, [r0] must not lose its base halfway. */
    if (how->first == how->base)
        access_one(out, how, how->second, offset + 4);
    access_one(out, how, how->first, offset);
    if (how->first != how->base)
        access_one(out, how, how->second, offset + 4);
    if (updates && !how->is_indexed && !how->is_before)
        usp_arm_set(out, how->base, how->base, (uint32_t)how->offset);
}

void usp_arm_load_or_store_many(usp_arm_instruction *out, uint32_t word) {
    uint32_t registers = word & 0xffff, base = usp_field(word, 16, 4);
    bool is_before = usp_field(word, 24, 1), is_upward = usp_field(word, 23, 1);
    bool loads = usp_field(word, 20, 1);
    bool updates = usp_field(word, 21, 1) && !(loads && (registers >> base & 1));
    int32_t count = 0;
    for (uint32_t left = registers; left; left &= left - 1)
        count++;
    if (!count || base == PC) {
        out->lifted.flow = USP_FLOW_INVALID;
        return;
    }
    int32_t first = is_upward ? is_before : !is_before - count;
    usp_emit(&out->lifted, loads ? USP_OP_LOAD_MANY : USP_OP_STORE_MANY, USP_NO_REGISTER, base,
             registers);
    out->lifted.ops[0].other = (uint8_t)first;
    if (updates)
        usp_arm_set(out, base, base, (uint32_t)(4 * (is_upward ? count : -count)));
    if (loads && registers >> PC) /* The second is APCS: ldmdb fp, {fp, sp, pc} */
        leave_via(out, USP_SCRATCH, base == SP || (registers >> SP & 1));
}

void usp_arm_coprocessor(usp_arm_instruction *out, uint32_t word) {
    unsigned base = usp_field(word, 16, 4), reg = usp_field(word, 12, 4);
    bool loads = usp_field(word, 20, 1);
    if ((word & 0x0fe00000) == 0x0c400000) { /* vmov r0, r1, d0 */
        if (loads && reg != PC && base != PC)
            out->lifted.clobbered = USP_BIT(reg) | USP_BIT(base);
    } else if ((word & 0x0e000000) == 0x0c000000) { /* vldr, vpush and their kin */
        int32_t offset = (int32_t)(word & 0xff) * (usp_field(word, 23, 1) ? 4 : -4);
        if (base == PC && loads)
            note_literal(out, offset, usp_field(word, 8, 1) ? 8 : 4);
        else if (base != PC && usp_field(word, 21, 1))
            usp_arm_set(out, base, base, (uint32_t)offset);
    } else if ((word & 0x0f100010) == 0x0e100010 && reg != PC) { /* mrc, vmov r0, s0 */
        usp_arm_clobber(out, reg);
    }
}

/* vld1 and its kin move their base unless the last field is 15. */
void usp_arm_vector_access(usp_arm_instruction *out, uint32_t word) {
    if ((word & 15) != 15)
        usp_arm_clobber(out, usp_field(word, 16, 4));
}
