/* Decoding one ARM or Thumb instruction, as if its condition held. */
#ifndef USP_ARCH_ARM_DECODE_H
#define USP_ARCH_ARM_DECODE_H

#include "arch/arm/encoding.h"
#include "arch/lift.h"

/* How a switch finds its cases. */
typedef enum usp_arm_table {
    USP_ARM_NO_TABLE,
    USP_ARM_BYTE_TABLE,     /* tbb [pc, r3] */
    USP_ARM_HALFWORD_TABLE, /* tbh [pc, r3, lsl 1] */
    USP_ARM_BRANCH_TABLE,   /* addls pc, pc, r3, lsl 2; b default; b first; ... */
    USP_ARM_ADDRESS_TABLE   /* ldrls pc, [pc, r3, lsl 2]; b default; .word first, ... */
} usp_arm_table;

typedef struct usp_arm_instruction {
    usp_instruction lifted;
    uint32_t pc;      /* What reading the pc gives. */
    uint32_t literal; /* The address of the constant that it loads or points to. */
    uint8_t literal_size;
    uint8_t literal_register; /* That takes the whole constant, or USP_NO_REGISTER. */
    uint8_t table;
    uint8_t tested; /* The register that cmp compares with `limit`, or that indexes the table. */
    uint32_t limit;
    uint8_t block_length; /* For `it`: how many instructions it makes conditional. */
    bool is_conditional;
    bool takes_address; /* adr */
    bool changes_mode;  /* The direct target is in the other instruction set. */
} usp_arm_instruction;

/* A load or store of one register, or of two if `second` is one. */
typedef struct usp_arm_access {
    bool loads;
    bool is_before;  /* The offset applies to the access, and not only afterwards. */
    bool updates;    /* The base. */
    bool is_indexed; /* By a register, so that the offset is unknown. */
    unsigned size, first, second, base;
    int32_t offset;
} usp_arm_access;

/* `out` comes from usp_arm_start. */
void usp_a32_decode(usp_span code, uint32_t address, usp_arm_instruction *out);
void usp_thumb_decode(usp_span code, uint32_t address, usp_arm_instruction *out);

/* What the two instruction sets have in common. Any register may be the pc. */

static inline usp_arm_instruction usp_arm_start(void) {
    return (usp_arm_instruction){
        .lifted.via = USP_ZERO, .literal_register = USP_NO_REGISTER, .tested = USP_NO_REGISTER};
}

void usp_arm_set(usp_arm_instruction *out, unsigned reg, unsigned base, uint32_t addend);
void usp_arm_sum(usp_arm_instruction *out, bool subtracts, unsigned reg, unsigned base,
                 unsigned other, unsigned shift);
void usp_arm_clobber(usp_arm_instruction *out, unsigned reg);
void usp_arm_transfer(usp_arm_instruction *out, usp_flow flow, uint32_t target);
void usp_arm_call_via(usp_arm_instruction *out, unsigned reg);
void usp_arm_system_call(usp_arm_instruction *out);
void usp_arm_load_or_store(usp_arm_instruction *out, const usp_arm_access *how);

/* These have the same fields in both sets. */
void usp_arm_load_or_store_many(usp_arm_instruction *out, uint32_t word);
void usp_arm_coprocessor(usp_arm_instruction *out, uint32_t word);
void usp_arm_vector_access(usp_arm_instruction *out, uint32_t word);

#endif
