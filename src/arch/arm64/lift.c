/* Lifting arm64. Its fields are read directly: an instruction's class says which registers it
 * writes, also for extensions that capstone 4 cannot decode, such as pointer authentication. */
#include "arch/lift.h"

enum { SP_OR_ZERO = 31 };

static uint32_t field(uint32_t word, unsigned lowest, unsigned width) {
    return word >> lowest & ((1U << width) - 1);
}

static int64_t signed_field(uint32_t word, unsigned lowest, unsigned width) {
    int64_t sign = (int64_t)1 << (width - 1);
    return (field(word, lowest, width) ^ sign) - sign;
}

/* For the operands in which 31 is the zero register. In the others it is already our sp. */
static unsigned source(uint32_t number) {
    return number == SP_OR_ZERO ? USP_ZERO : number;
}

static unsigned destination(uint32_t number) {
    return number == SP_OR_ZERO ? USP_NO_REGISTER : number;
}

static unsigned vector(uint32_t number) {
    return number >= 8 && number <= 15 ? USP_ARM64_D8 + number - 8 : USP_NO_REGISTER;
}

static void clobber(usp_instruction *out, unsigned reg) {
    out->clobbered |= reg == USP_NO_REGISTER ? 0 : USP_BIT(reg);
}

static void lift_immediate_data(uint32_t word, uint32_t address, usp_instruction *out) {
    uint32_t rd = field(word, 0, 5), rn = field(word, 5, 5);
    if ((word & 0xbf800000) == 0x91000000) { /* add and sub; mov x29, sp */
        int64_t value = (int64_t)field(word, 10, 12) << (12 * field(word, 22, 1));
        usp_emit(out, USP_OP_SET, rd, rn, field(word, 30, 1) ? -value : value);
    } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        int64_t pages = signed_field(word, 5, 19) * 4 + field(word, 29, 2);
        usp_emit(out, USP_OP_SET, destination(rd), USP_ZERO, (address & ~0xfffU) + pages * 4096);
    } else if ((word & 0x1fc00000) == 0x12800000 && field(word, 29, 2) != 1) {
        /* movn, movz and movk, which only ever fills bits that movz left clear. */
        int64_t value = (int64_t)field(word, 5, 16) << (16 * field(word, 21, 1));
        uint32_t kind = field(word, 29, 2);
        usp_emit(out, USP_OP_SET, destination(rd), kind == 3 ? source(rd) : USP_ZERO,
                 kind == 0 ? ~value : value);
    } else { /* and sp, x9, -32 may write the sp, but ands and cmp may not. */
        bool may_be_sp = (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3;
        clobber(out, may_be_sp ? rd : destination(rd));
    }
}

static void lift_register_data(uint32_t word, usp_instruction *out) {
    uint32_t rd = field(word, 0, 5), rn = field(word, 5, 5), rm = field(word, 16, 5);
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        usp_emit(out, USP_OP_SET, destination(rd), source(rm), 0);
    else if ((word & 0xbfe00000) == 0x8b200000) /* sub sp, sp, x15, lsl 4 */
        usp_emit_sum(out, field(word, 30, 1), rd, rn, source(rm), field(word, 10, 3));
    else if ((word & 0xffe003ff) == 0xeb2003ff) /* cmp sp, x9 */
        usp_emit(out, USP_OP_COMPARE, source(rm), 0, 0);
    else if ((word & 0xffffc01f) == 0xdac1001e) /* pacia x30, sp and its kin */
        usp_emit(out, USP_OP_SIGN, 0, 0, !field(word, 12, 1));
    else if ((word & 0x1fe00000) != 0x1a400000) /* ccmp has flags where others have rd. */
        clobber(out, destination(rd));
}

typedef struct {
    bool loads;
    bool is_vector;
    unsigned size;
    unsigned base;
    int64_t offset;
    bool updates_before, updates_after;
} access;

static void emit_access(usp_instruction *out, const access *how, uint32_t number, int64_t offset) {
    /* Only the low half of a vector register is callee-saved. */
    bool is_whole = how->size == 8 || (how->is_vector && how->size == 16);
    unsigned reg = how->is_vector ? vector(number) : destination(number);
    if (!how->loads)
        usp_emit(out, USP_OP_STORE, is_whole ? reg : USP_NO_REGISTER, how->base, offset);
    else if (is_whole)
        usp_emit(out, USP_OP_LOAD, reg, how->base, offset);
    else
        clobber(out, reg);
}

static void emit_accesses(usp_instruction *out, const access *how, uint32_t word, bool is_pair) {
    int64_t offset = how->updates_before || how->updates_after ? 0 : how->offset;
    if (how->updates_before)
        usp_emit(out, USP_OP_SET, how->base, how->base, how->offset);
    /* ldp x29, x30, [x29] must not lose its base halfway. */
    bool second_first = is_pair && field(word, 0, 5) == how->base;
    if (second_first)
        emit_access(out, how, field(word, 10, 5), offset + how->size);
    emit_access(out, how, field(word, 0, 5), offset);
    if (is_pair && !second_first)
        emit_access(out, how, field(word, 10, 5), offset + how->size);
    if (how->updates_after)
        usp_emit(out, USP_OP_SET, how->base, how->base, how->offset);
}

static void lift_memory(uint32_t word, usp_instruction *out) {
    access how = {.is_vector = field(word, 26, 1), .base = field(word, 5, 5)};
    uint32_t size = field(word, 30, 2), opcode = field(word, 22, 2), rt = field(word, 0, 5);
    if ((word & 0x3a000000) == 0x28000000) { /* ldp and stp */
        how.loads = opcode & 1;
        how.size = how.is_vector ? 4U << size : size == 2 ? 8 : 4;
        how.offset = signed_field(word, 15, 7) * how.size;
        how.updates_before = field(word, 23, 2) == 3;
        how.updates_after = field(word, 23, 2) == 1;
        emit_accesses(out, &how, word, true);
    } else if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000) {
        if (!how.is_vector && size == 3 && opcode == 2) /* prfm */
            return;
        bool is_scaled = field(word, 24, 1);
        how.loads = how.is_vector ? opcode & 1 : opcode != 0;
        how.size = how.is_vector && opcode >= 2 ? 16 : 1U << size;
        how.offset =
            is_scaled ? (int64_t)field(word, 10, 12) * how.size : signed_field(word, 12, 9);
        how.updates_before = !is_scaled && field(word, 10, 2) == 3;
        how.updates_after = !is_scaled && field(word, 10, 2) == 1;
        emit_accesses(out, &how, word, false);
    } else if (opcode || (word & 0x3b000000) == 0x18000000 || (word & 0x3b200c00) == 0x38200000) {
        /* Indexed, literal, exclusive and atomic loads. */
        clobber(out, how.is_vector ? vector(rt) : destination(rt));
    }
}

static void lift_indirect(uint32_t word, usp_instruction *out) {
    enum { BR = 0, BLR = 1, RET = 2 };
    uint32_t kind = field(word, 21, 3);
    bool authenticates = field(word, 11, 1);
    out->via =
        (uint8_t)(kind == RET && authenticates ? USP_ARM64_LR : destination(field(word, 5, 5)));
    out->flow = kind == BR    ? USP_FLOW_JUMP
                : kind == BLR ? USP_FLOW_CALL
                : kind == RET ? USP_FLOW_RETURN
                              : USP_FLOW_STOP;
}

/* False unless it is b, bl or a conditional branch. */
static bool direct_transfer(uint32_t word, uint32_t address, usp_flow *flow, uint32_t *target) {
    int64_t distance;
    *flow = USP_FLOW_BRANCH;
    if ((word & 0x7c000000) == 0x14000000) {
        *flow = word >> 31 ? USP_FLOW_CALL : USP_FLOW_JUMP;
        distance = signed_field(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        distance = signed_field(word, 5, 19); /* b.cond, cbz */
    } else if ((word & 0x7e000000) == 0x36000000) {
        distance = signed_field(word, 5, 14); /* tbz */
    } else {
        return false;
    }
    *target = address + (uint32_t)(distance * 4);
    return true;
}

static void lift_control(uint32_t word, uint32_t address, usp_instruction *out) {
    usp_flow flow;
    if (direct_transfer(word, address, &flow, &out->target)) {
        out->flow = (uint8_t)flow;
        if ((word & 0xff00000e) == 0x54000000)
            out->condition = word & 1 ? USP_IF_NOT_EQUAL : USP_IF_EQUAL;
    } else if ((word & 0xfe000000) == 0xd6000000) {
        lift_indirect(word, out);
    } else if ((word & 0xffe0001f) == 0xd4000001) {
        usp_emit(out, USP_OP_SYSTEM_CALL, 0, 0, 0);
        clobber(out, USP_ARM64_X0);
    } else if ((word & 0xff000000) == 0xd4000000) { /* brk, hlt */
        out->flow = USP_FLOW_STOP;
    } else if ((word & 0xffffff1f) == 0xd503231f) { /* paciasp, autiasp and their kin */
        usp_emit(out, USP_OP_SIGN, 0, 0, !field(word, 7, 1));
    } else if ((word & 0xfff00000) == 0xd5300000) { /* mrs */
        clobber(out, destination(field(word, 0, 5)));
    }
    out->is_padding = word == 0xd503201f; /* nop */
}

static void lift(void *decoder, usp_span code, uint32_t address, usp_instruction *out) {
    (void)decoder;
    bool is_whole = code.size >= 4 && address % 4 == 0;
    uint32_t word = is_whole ? usp_load32(code.data) : 0, group = field(word, 25, 4);
    out->length = (uint8_t)(4 - address % 4);
    if ((group & 0xe) == 0x8) {
        lift_immediate_data(word, address, out);
    } else if ((group & 0xe) == 0xa) {
        lift_control(word, address, out);
    } else if ((group & 0x5) == 0x4) {
        lift_memory(word, out);
    } else if ((group & 0x7) == 0x5) {
        lift_register_data(word, out);
    } else if ((group & 0x7) == 0x7) {
        /* fmov x0, d0 and the conversions to integers; umov and smov. */
        bool to_general = ((word & 0x5f20fc00) == 0x1e200000 && (0x73 >> field(word, 16, 3) & 1)) ||
                          (word & 0xbfe0ec00) == 0x0e002c00;
        bool compares = (word & 0x5f203c00) == 0x1e202000 || (word & 0x5f200c00) == 0x1e200400;
        if (!compares)
            clobber(out, to_general ? destination(field(word, 0, 5)) : vector(field(word, 0, 5)));
    } else if (group == 0x2) {
        if ((word & 0xffa0f800) ==
            0x04205000) /* SVE's addvl, by an amount that only the CPU knows */
            clobber(out, field(word, 0, 5));
    } else {
        out->flow = USP_FLOW_INVALID;
        out->is_padding = word == 0;
    }
}

static void find_transfers(void *decoder, usp_span code, uint32_t address, usp_transfer_fn visit,
                           void *context) {
    (void)decoder;
    enum { NEAR = 4096 };
    for (size_t at = -address & 3; at + 4 <= code.size; at += 4) {
        usp_flow flow;
        uint32_t here = address + (uint32_t)at, target;
        if (direct_transfer(usp_load32(code.data + at), here, &flow, &target) &&
            (flow != USP_FLOW_BRANCH || target - here + NEAR > 2 * NEAR))
            visit(context, here, target, flow == USP_FLOW_CALL);
    }
}

const usp_lifter usp_lifter_arm64 = {.lift = lift, .find_transfers = find_transfers};
