/* What an instruction does to the stack, the registers and the flow of control, in terms that are
 * the same for every CPU. Addresses are offsets from the image's base. Not async-signal-safe. */
#ifndef USP_ARCH_LIFT_H
#define USP_ARCH_LIFT_H

#include "arch/arch.h"

/* Registers that exist only in lifted code. Reading USP_NO_REGISTER gives an unknown value. */
enum { USP_SCRATCH = USP_REGISTER_COUNT, USP_LIFTED_REGISTERS, USP_ZERO = 0xfd };

typedef enum usp_op_kind {
    USP_OP_SET,      /* reg = base + value */
    USP_OP_ADD,      /* reg = base + (other << value) */
    USP_OP_SUBTRACT, /* reg = base - (other << value) */
    USP_OP_LOAD,     /* reg = *(base + value) */
    USP_OP_STORE,    /* *(base + value) = reg */
    /* Each register whose bit is in `value`, lowest first, from (int8_t)other words past base. The
     * pc is loaded into USP_SCRATCH. */
    USP_OP_LOAD_MANY,
    USP_OP_STORE_MANY,
    USP_OP_PUSH,    /* sp -= a word; *sp = reg */
    USP_OP_COMPARE, /* The next branch tests whether the sp equals reg. */
    USP_OP_SIGN,    /* The return address is now signed, or is not, as `value` says. */
    USP_OP_SYSTEM_CALL
} usp_op_kind;

typedef struct usp_op {
    uint8_t kind;
    uint8_t reg;
    uint8_t base;
    uint8_t other;
    int32_t value;
} usp_op;

typedef enum usp_flow {
    USP_FLOW_NEXT,
    USP_FLOW_JUMP,
    USP_FLOW_BRANCH, /* To the target, or on. */
    USP_FLOW_CALL,
    USP_FLOW_RETURN,
    USP_FLOW_STOP,   /* A trap. */
    USP_FLOW_INVALID /* Not an instruction. */
} usp_flow;

typedef enum usp_condition { USP_IF_OTHER, USP_IF_EQUAL, USP_IF_NOT_EQUAL } usp_condition;

/* The ops run in order, then `clobbered` is lost, then control moves. A call's or return's own
 * push or pop is not among the ops. */
typedef struct usp_instruction {
    uint64_t clobbered;
    usp_op ops[4];
    uint32_t target;
    uint16_t pops; /* Bytes of arguments that a return removes. */
    uint8_t via;   /* The register that holds the target, or USP_ZERO if `target` does. */
    uint8_t op_count;
    uint8_t length;
    uint8_t flow;
    uint8_t condition;
    bool may_return;     /* If a condition holds. The rest tells what happens if it does not. */
    bool may_lack_frame; /* If a condition holds, the frame has been taken down before this. */
    bool keeps_link;     /* A call that leaves its return address in another register. */
    bool is_padding;     /* What assemblers put between functions and before labels. */
} usp_instruction;

static inline void usp_emit(usp_instruction *out, usp_op_kind kind, unsigned reg, unsigned base,
                            int64_t value) {
    if (value != (int32_t)value)
        base = USP_NO_REGISTER;
    out->ops[out->op_count++] =
        (usp_op){(uint8_t)kind, (uint8_t)reg, (uint8_t)base, USP_NO_REGISTER, (int32_t)value};
}

static inline void usp_emit_sum(usp_instruction *out, bool subtracts, unsigned reg, unsigned base,
                                unsigned other, unsigned shift) {
    usp_emit(out, subtracts ? USP_OP_SUBTRACT : USP_OP_ADD, reg, base, shift);
    out->ops[out->op_count - 1].other = (uint8_t)other;
}

typedef void (*usp_transfer_fn)(void *context, uint32_t source, uint32_t target, bool is_call);

/* One thread at a time may use a decoder. */
typedef struct usp_lifter {
    /* Both may be NULL, if the CPU needs no decoder. `open` returns NULL if out of memory. */
    void *(*open)(const usp_arch *arch);
    void (*close)(void *decoder);
    /* Optional. Tells of a function's address, with its mode bits, before anything is decoded. */
    void (*note_function)(void *decoder, uint32_t address);
    /* `out` comes zeroed, but for a `via` of USP_ZERO. Always gives a length of at least 1. */
    void (*lift)(void *decoder, usp_span code, uint32_t address, usp_instruction *out);
    /* Reports whatever looks like a direct call or a long jump, without decoding. Where
     * instructions vary in length, some of these are parts of others. All code is shown to this, in
     * order of address, before any is lifted, and stays valid while the decoder is open. */
    void (*find_transfers)(void *decoder, usp_span code, uint32_t address, usp_transfer_fn visit,
                           void *context);

    /* What the analyser must know of conventions that pass arguments on the stack. */
    bool pushes_arguments;
    uint8_t got;        /* The register through which position-independent code finds imports. */
    uint8_t probe_size; /* The one in which _chkstk is told how far to move the sp. */
    uint8_t discard;    /* The one that callers pop a single argument into. */
} usp_lifter;

#define USP_DECLARE_LIFTER(name) extern const usp_lifter usp_lifter_##name;
USP_EACH_CPU(USP_DECLARE_LIFTER)

/* NULL if this build cannot decode the CPU. Async-signal-safe. */
const usp_lifter *usp_lifter_for(const usp_arch *arch);

#endif
