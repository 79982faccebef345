/* Lifting 64-bit RISC-V, with compressed instructions. The opcode says which register is written,
 * so an extension needs no decoding of its own. */
#include "arch/lift.h"

#include "arch/riscv64/encoding.h"

enum { RA = USP_RISCV64_RA, SP = USP_RISCV64_SP, T0 = 5, A0 = 10 };

static unsigned source(unsigned number) {
    return number ? number : USP_ZERO;
}

static void clobber(usp_instruction *out, unsigned reg) {
    out->clobbered |= USP_BIT(reg) & ~USP_BIT(0);
}

static void set(usp_instruction *out, unsigned reg, unsigned base, int64_t value) {
    if (reg)
        usp_emit(out, USP_OP_SET, reg, source(base), value);
}

static void sum(usp_instruction *out, bool subtracts, unsigned reg, unsigned base, unsigned other) {
    bool swaps = !subtracts && other == SP;
    if (reg)
        usp_emit_sum(out, subtracts, reg, source(swaps ? other : base),
                     source(swaps ? base : other), 0);
}

static void load(usp_instruction *out, unsigned reg, unsigned base, int64_t offset) {
    if (reg)
        usp_emit(out, USP_OP_LOAD, reg, source(base), offset);
}

static void transfer(usp_instruction *out, usp_flow flow, uint32_t address, int64_t distance) {
    out->flow = (uint8_t)flow;
    out->target = address + (uint32_t)distance;
}

static void jump_and_link(usp_instruction *out, unsigned link, uint32_t address, int64_t distance) {
    out->keeps_link = link == T0; /* __riscv_save_n builds its caller's frame. */
    transfer(out, link == RA || link == T0 ? USP_FLOW_CALL : USP_FLOW_JUMP, address, distance);
    clobber(out, link == RA ? 0 : link);
}

static void jump_via(usp_instruction *out, unsigned link, unsigned base) {
    out->flow = link == RA ? USP_FLOW_CALL : !link && base == RA ? USP_FLOW_RETURN : USP_FLOW_JUMP;
    out->via = (uint8_t)(base ? base : USP_NO_REGISTER);
    clobber(out, link == RA || link == base ? 0 : link);
}

/* Gathers a compressed instruction's constant: `places` has the bit that each of bits 12 down to 2
 * stands for, or -1. */
static uint32_t gather(uint32_t half, const int8_t places[11]) {
    uint32_t value = 0;
    for (unsigned i = 0; i < 11; i++)
        value |= places[i] < 0 ? 0 : usp_field(half, 12 - i, 1) << places[i];
    return value;
}

#define GATHER(half, ...) gather(half, (const int8_t[11]){__VA_ARGS__})

static void lift_quadrant0(uint32_t half, usp_instruction *out) {
    enum { ADDI4SPN, FLD, LW, LD, NARROW, FSD, SW, SD };
    unsigned kind = half >> 13, reg = 8 + usp_field(half, 2, 3), base = 8 + usp_field(half, 7, 3);
    uint32_t offset = GATHER(half, 5, 4, 3, -1, -1, -1, 7, 6, -1, -1, -1);
    if (!half) {
        out->flow = USP_FLOW_INVALID;
        out->is_padding = true;
    } else if (kind == ADDI4SPN) {
        set(out, reg, SP, GATHER(half, 5, 4, 9, 8, 7, 6, 2, 3, -1, -1, -1));
    } else if (kind == LD) {
        load(out, reg, base, offset);
    } else if (kind == SD) {
        usp_emit(out, USP_OP_STORE, reg, base, offset);
    } else if (kind == LW || (kind == NARROW && !usp_field(half, 11, 1))) {
        clobber(out, reg);
    }
}

static void lift_quadrant1(uint32_t half, uint32_t address, usp_instruction *out) {
    enum { ADDI, ADDIW, LI, LUI, ARITHMETIC, J };
    unsigned kind = half >> 13, rd = usp_field(half, 7, 5);
    int32_t value = usp_sign_extend(usp_field(half, 12, 1) << 5 | usp_field(half, 2, 5), 6);
    out->is_padding = half == 1;
    if (kind <= LI)
        set(out, rd, kind == LI ? 0 : rd, value);
    else if (kind == LUI && rd == SP)
        set(out, SP, SP, usp_sign_extend(GATHER(half, 9, -1, -1, -1, -1, -1, 4, 6, 8, 7, 5), 10));
    else if (kind == LUI)
        set(out, value ? rd : 0, 0, (int64_t)value * 4096); /* With 0 it is a hint. */
    else if (kind == ARITHMETIC)
        clobber(out, 8 + (rd & 7));
    else if (kind == J)
        transfer(out, USP_FLOW_JUMP, address,
                 usp_sign_extend(GATHER(half, 11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5), 12));
    else
        transfer(out, USP_FLOW_BRANCH, address,
                 usp_sign_extend(GATHER(half, 8, 4, 3, -1, -1, -1, 7, 6, 2, 1, 5), 9));
}

static void lift_quadrant2(uint32_t half, usp_instruction *out) {
    enum { SLLI, FLDSP, LWSP, LDSP, REGISTERS, FSDSP, SWSP, SDSP };
    unsigned kind = half >> 13, rd = usp_field(half, 7, 5), rs = usp_field(half, 2, 5);
    bool flag = usp_field(half, 12, 1);
    if (kind == SLLI && rd && !flag)
        usp_emit_sum(out, false, rd, USP_ZERO, rd, rs);
    else if (kind == SLLI || kind == LWSP)
        clobber(out, rd);
    else if (kind == LDSP)
        load(out, rd, SP, GATHER(half, 5, -1, -1, -1, -1, -1, 4, 3, 8, 7, 6));
    else if (kind == SDSP)
        usp_emit(out, USP_OP_STORE, source(rs), SP,
                 GATHER(half, 5, 4, 3, 8, 7, 6, -1, -1, -1, -1, -1));
    else if (kind != REGISTERS)
        return;
    else if (rs && flag)
        sum(out, false, rd, rd, rs);
    else if (rs)
        set(out, rd, rs, 0);
    else if (rd)
        jump_via(out, flag ? RA : 0, rd);
    else /* c.ebreak */
        out->flow = USP_FLOW_STOP;
}

static void lift_branch(uint32_t word, uint32_t address, usp_instruction *out) {
    enum { BEQ, BNE };
    unsigned kind = usp_field(word, 12, 3), rs1 = usp_field(word, 15, 5),
             rs2 = usp_field(word, 20, 5);
    transfer(out, USP_FLOW_BRANCH, address,
             usp_sign_extend(word >> 31 << 12 | usp_field(word, 7, 1) << 11 |
                                 usp_field(word, 25, 6) << 5 | usp_field(word, 8, 4) << 1,
                             13));
    if (kind <= BNE && (rs1 == SP || rs2 == SP)) { /* The end of a loop of stack probes. */
        usp_emit(out, USP_OP_COMPARE, source(rs1 == SP ? rs2 : rs1), 0, 0);
        out->condition = kind == BEQ ? USP_IF_EQUAL : USP_IF_NOT_EQUAL;
    }
}

/* Whether a floating-point or vector instruction has its result in a general register. */
static bool writes_general(uint32_t word) {
    enum { FLOAT = 0x53, COMPARE = 0x14, TO_INTEGER = 0x18, MOVE_OUT = 0x1c };
    unsigned kind = usp_field(word, 12, 3), operation = word >> 27;
    if ((word & 0x7f) == FLOAT)
        return operation == COMPARE || operation == TO_INTEGER || operation == MOVE_OUT;
    return kind == 7 || (kind == 2 && word >> 26 == 0x10); /* vsetvli; vmv.x.s, vcpop, vfirst */
}

static void lift_word(uint32_t word, uint32_t address, usp_instruction *out) {
    enum { DOUBLEWORD = 3 };
    unsigned rd = usp_field(word, 7, 5), kind = usp_field(word, 12, 3);
    unsigned rs1 = usp_field(word, 15, 5), rs2 = usp_field(word, 20, 5);
    out->is_padding = word == 0x13;
    switch (word & 0x7f) {
    case 0x03:
        if (kind == DOUBLEWORD)
            load(out, rd, rs1, usp_riscv_immediate(word));
        else
            clobber(out, rd);
        break;
    case 0x23:
        usp_emit(out, USP_OP_STORE, kind == DOUBLEWORD ? source(rs2) : USP_NO_REGISTER, source(rs1),
                 usp_sign_extend(word >> 25 << 5 | rd, 12));
        break;
    case 0x13: /* addi */
    case 0x1b: /* addiw, which completes what lui began */
        if (!kind)
            set(out, rd, rs1, usp_riscv_immediate(word));
        else
            clobber(out, rd);
        break;
    case 0x33:
        if (!(word & 0xbe007000)) /* add, sub */
            sum(out, usp_field(word, 30, 1), rd, rs1, rs2);
        else
            clobber(out, rd);
        break;
    case 0x37: /* lui */
        set(out, rd, 0, usp_riscv_upper(word));
        break;
    case USP_RISCV_AUIPC:
        set(out, rd, 0, (int64_t)address + usp_riscv_upper(word));
        break;
    case 0x63:
        lift_branch(word, address, out);
        break;
    case USP_RISCV_JALR:
        jump_via(out, rd, word >> 20 ? 0 : rs1);
        break;
    case USP_RISCV_JAL:
        jump_and_link(out, rd, address, usp_riscv_jal_distance(word));
        break;
    case 0x73:
        if (word == 0x73) /* ecall */
            usp_emit(out, USP_OP_SYSTEM_CALL, 0, 0, 0);
        if (word == 0x00100073 || word == 0xc0001073) /* ebreak, unimp */
            out->flow = USP_FLOW_STOP;
        clobber(out, word == 0x73 ? A0 : rd);
        break;
    case 0x2f: /* Atomics, and arithmetic on words. */
    case 0x3b:
        clobber(out, rd);
        break;
    case 0x53:
    case 0x57:
        clobber(out, writes_general(word) ? rd : 0);
        break;
    case 0x07: /* Floating-point and vector accesses, fences and fused products. */
    case 0x0f:
    case 0x27:
    case 0x43:
    case 0x47:
    case 0x4b:
    case 0x4f:
    case 0x77:
        break;
    default:
        out->flow = USP_FLOW_INVALID;
    }
}

static void lift(void *decoder, usp_span code, uint32_t address, usp_instruction *out) {
    (void)decoder;
    uint32_t half = code.size >= 2 && address % 2 == 0 ? usp_load16(code.data) : 0;
    uint32_t word = code.size >= 4 ? usp_load32(code.data) : 0;
    out->length = (uint8_t)(2 - address % 2);
    if (half % 4 == 0) {
        lift_quadrant0(half, out);
    } else if (half % 4 == 1) {
        lift_quadrant1(half, address, out);
    } else if (half % 4 == 2) {
        lift_quadrant2(half, out);
    } else if (code.size >= 8 && usp_riscv_is_far_transfer(word, usp_load32(code.data + 4))) {
        uint32_t second = usp_load32(code.data + 4);
        out->length = 8;
        jump_and_link(out, usp_field(second, 7, 5), address, usp_riscv_far_distance(word, second));
    } else {
        out->length = 4;
        lift_word(word, address, out);
    }
}

static void find_transfers(void *decoder, usp_span code, uint32_t address, usp_transfer_fn visit,
                           void *context) {
    enum { NEAR = 4096 };
    for (size_t at = address % 2; at + 4 <= code.size;) {
        uint32_t here = address + (uint32_t)at, opcode = code.data[at] & 0x7f;
        usp_instruction next = {.via = USP_ZERO, .length = opcode % 4 == 3 ? 4 : 2};
        if (opcode == USP_RISCV_JAL || opcode == USP_RISCV_AUIPC)
            lift(decoder, usp_span_from(code, at), here, &next);
        if (next.flow == USP_FLOW_CALL ||
            (next.flow == USP_FLOW_JUMP && next.target - here + NEAR > 2 * NEAR))
            visit(context, here, next.target, next.flow == USP_FLOW_CALL);
        at += next.length;
    }
}

const usp_lifter usp_lifter_riscv64 = {.lift = lift, .find_transfers = find_transfers};
