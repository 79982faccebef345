/* The ARM instruction set. */
#include "arch/arm/decode.h"

enum { PC = USP_ARM_PC, ALWAYS = 14 };

static void data_processing(uint32_t word, usp_arm_instruction *out) {
    enum { SUB = 2, ADD = 4, TST = 8, CMN = 11, MOV = 13, MVN = 15 };
    unsigned opcode = usp_field(word, 21, 4), rn = usp_field(word, 16, 4);
    unsigned rd = usp_field(word, 12, 4), rm = word & 15;
    bool is_immediate = usp_field(word, 25, 1), is_sum = opcode == ADD || opcode == SUB;
    uint32_t value = usp_a32_immediate(word);
    if (opcode >= TST && opcode <= CMN)
        return;
    if ((word & 0x0ffffff0) == 0x008ff100) {
        out->table = USP_ARM_BRANCH_TABLE;
        usp_arm_transfer(out, USP_FLOW_JUMP, out->pc);
    } else if ((word & 0x0ffff070) == 0x008ff000) {
        /* add pc, pc, r3 leaves out the first steps of a loop that is unrolled right after it. */
        usp_arm_transfer(out, USP_FLOW_JUMP, out->pc - 4);
    } else if (is_immediate && is_sum) {
        usp_arm_set(out, rd, rn, opcode == SUB ? 0 - value : value);
    } else if (is_immediate && (opcode == MOV || opcode == MVN)) {
        usp_arm_set(out, rd, USP_ZERO, opcode == MVN ? ~value : value);
    } else if (!is_immediate && is_sum && !(word & 0x70)) {
        usp_arm_sum(out, opcode == SUB, rd, rn, rm, usp_field(word, 7, 5));
    } else if (!is_immediate && opcode == MOV && !(word & 0xff0)) {
        usp_arm_set(out, rd, rm, 0);
    } else {
        usp_arm_clobber(out, rd);
    }
}

static usp_arm_access access_of(uint32_t word, bool is_indexed, uint32_t distance) {
    bool is_before = usp_field(word, 24, 1);
    int32_t offset = is_indexed ? 0 : (int32_t)distance;
    return (usp_arm_access){.loads = usp_field(word, 20, 1),
                            .is_before = is_before,
                            .updates = !is_before || usp_field(word, 21, 1),
                            .is_indexed = is_indexed,
                            .first = usp_field(word, 12, 4),
                            .second = USP_NO_REGISTER,
                            .base = usp_field(word, 16, 4),
                            .offset = usp_field(word, 23, 1) ? offset : -offset};
}

/* Halfwords, signed bytes and pairs. */
static void other_access(uint32_t word, usp_arm_instruction *out) {
    usp_arm_access how =
        access_of(word, !usp_field(word, 22, 1), usp_field(word, 8, 4) << 4 | (word & 15));
    how.size = 2;
    if (!how.loads && usp_field(word, 6, 1)) {
        how.loads = !usp_field(word, 5, 1);
        how.size = 4;
        how.second = how.first | 1;
    }
    usp_arm_load_or_store(out, &how);
}

static void clobber_unless_pc(usp_arm_instruction *out, uint32_t word, unsigned lowest) {
    if (usp_field(word, lowest, 4) != PC)
        usp_arm_clobber(out, usp_field(word, lowest, 4));
}

static void on_registers(uint32_t word, usp_arm_instruction *out) {
    if ((word & 0x0ffffff0) == 0x012fff10) { /* bx */
        usp_arm_set(out, PC, word & 15, 0);
    } else if ((word & 0x0ffffff0) == 0x012fff30) {
        usp_arm_call_via(out, word & 15);
    } else if ((word & 0xf0) == 0x90) { /* Products, and exclusive accesses. */
        clobber_unless_pc(out, word, usp_field(word, 24, 1) ? 12 : 16);
        if (usp_field(word, 23, 2) == 1)
            clobber_unless_pc(out, word, 12);
    } else if ((word & 0x90) == 0x90) {
        other_access(word, out);
    } else if ((word & 0x0ff000f0) == 0x01200070) { /* bkpt */
        out->lifted.flow = USP_FLOW_STOP;
    } else if ((word & 0x01900000) == 0x01000000) { /* clz, mrs, and products of halfwords */
        clobber_unless_pc(out, word, usp_field(word, 7, 1) ? 16 : 12);
    } else {
        data_processing(word, out);
    }
}

static void on_immediate(uint32_t word, usp_arm_instruction *out) {
    uint32_t rd = usp_field(word, 12, 4), value = usp_field(word, 16, 4) << 12 | (word & 0xfff);
    if ((word & 0x0ff00000) == 0x03000000) /* movw */
        usp_arm_set(out, rd, USP_ZERO, value);
    else if ((word & 0x0ff00000) == 0x03400000) /* movt, which fills what movw left clear */
        usp_arm_set(out, rd, rd, value << 16);
    else
        data_processing(word, out);
}

static void word_access(uint32_t word, usp_arm_instruction *out) {
    usp_arm_access how = access_of(word, usp_field(word, 25, 1), word & 0xfff);
    how.size = usp_field(word, 22, 1) ? 1 : 4;
    usp_arm_load_or_store(out, &how);
    if ((word & 0x0ffffff0) == 0x079ff100)
        out->table = USP_ARM_ADDRESS_TABLE;
}

static void media(uint32_t word, usp_arm_instruction *out) {
    bool is_product = usp_field(word, 23, 2) == 2 || (word & 0x0ff000e0) == 0x07800000;
    if ((word & 0x0ff000f0) == 0x07f000f0) /* udf */
        out->lifted.flow = USP_FLOW_STOP;
    else
        clobber_unless_pc(out, word, is_product ? 16 : 12);
}

static void conditional(uint32_t word, uint32_t address, usp_arm_instruction *out) {
    unsigned group = usp_field(word, 25, 3);
    if (group == 0)
        on_registers(word, out);
    else if (group == 1)
        on_immediate(word, out);
    else if (group == 3 && usp_field(word, 4, 1))
        media(word, out);
    else if (group <= 3)
        word_access(word, out);
    else if (group == 4)
        usp_arm_load_or_store_many(out, word);
    else if (group == 5)
        usp_arm_transfer(out, usp_field(word, 24, 1) ? USP_FLOW_CALL : USP_FLOW_JUMP,
                         usp_a32_target(word, address));
    else if (usp_field(word, 24, 4) == 15)
        usp_arm_system_call(out);
    else
        usp_arm_coprocessor(out, word);
}

void usp_a32_decode(usp_span code, uint32_t address, usp_arm_instruction *out) {
    uint32_t word = code.size >= 4 ? usp_load32(code.data) : 0;
    out->pc = address + 8;
    out->lifted.length = 4;
    out->is_conditional = word >> 28 < ALWAYS;
    if (!word || word == 0xd4d4d4d4) { /* The second is lld's filler. */
        out->lifted.flow = USP_FLOW_INVALID;
        out->lifted.is_padding = true;
        out->is_conditional = false;
    } else if (word == 0xe320f000 || word == 0xe1a00000) { /* nop */
        out->lifted.is_padding = true;
    } else if ((word & 0x0fffffff) == 0x01a0e00f && code.size >= 8) { /* mov lr, pc; bx r3 */
        out->lifted.length = 8;
        usp_arm_call_via(out, USP_NO_REGISTER);
    } else if (word >> 28 <= ALWAYS) {
        conditional(word, address, out);
    } else if (word >> 25 == 0x7d) { /* blx */
        usp_arm_transfer(out, USP_FLOW_CALL, usp_a32_target(word, address));
        out->changes_mode = true;
    } else if ((word & 0xff100000) == 0xf4000000) {
        usp_arm_vector_access(out, word);
    }
}
