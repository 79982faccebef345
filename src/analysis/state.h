/* What is known at one instruction: the registers and stack slots, in terms of the registers at the
 * function's entry. The return address counts as the entry value of the pc. */
#ifndef USP_ANALYSIS_STATE_H
#define USP_ANALYSIS_STATE_H

#include "arch/lift.h"

/* Besides a register's entry value, a base is USP_ZERO, USP_NO_REGISTER for "unknown", or this:
 * the sp as it was after moving by an unknown amount, as in `and rsp, -32`. */
enum { USP_REALIGNED = 0xfc, USP_MOST_SLOTS = 32 };

typedef struct usp_value {
    int32_t offset;
    uint16_t base;
    uint16_t is_loaded; /* It is what memory held at base + offset, before any store we saw. */
} usp_value;

typedef struct usp_slot {
    usp_value address;
    usp_value content;
} usp_slot;

enum {
    USP_STATE_SIGNED = 1,
    USP_STATE_HAS_CALLED = 2,
    USP_STATE_MAY_START_THREAD = 4, /* At an entry point, or after a system call such as clone. */
    USP_STATE_OUTERMOST = 8,
    USP_STATE_FOLLOWS_LOADS = 16, /* Loads from unknown slots give values with `is_loaded`. */
    USP_STATE_POPS_INFERRED = 32  /* The sp rests on what an unknown callee is taken to pop. */
};

typedef struct usp_state {
    /* 32-bit Windows: an unknown callee may pop its arguments. It is taken to pop all that has been
     * pushed below `floor`, so the sp may really be up to `slack` bytes lower than it reads. */
    uint32_t estimated_by; /* 1 + the node of the last such call, or 0 if the sp is exact. */
    int32_t floor;
    uint32_t slack;
    /* 32-bit Linux: 1 + the node of the last call, if its callee is unknown. It is taken to pop
     * nothing, but pops one word if it returns a struct. */
    uint32_t suspect;
    uint8_t flags;
    uint8_t compared; /* The register that the sp was just compared with, or USP_NO_REGISTER. */
    uint16_t slot_count;
    usp_value registers[USP_LIFTED_REGISTERS];
    usp_slot slots[USP_MOST_SLOTS]; /* Oldest first. */
} usp_state;

/* The calling convention. */
typedef struct usp_convention {
    const usp_arch *arch;
    uint64_t callee_saved;
    bool callees_may_pop;
} usp_convention;

static inline bool usp_value_equal(usp_value a, usp_value b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static inline bool usp_value_from(usp_value value, unsigned base) {
    return value.base == base && !value.is_loaded;
}

static inline bool usp_is_entry_value(usp_value value, unsigned reg) {
    return usp_value_from(value, reg) && !value.offset;
}

static inline size_t usp_state_size(const usp_state *state) {
    return offsetof(usp_state, slots) + state->slot_count * sizeof(usp_slot);
}

static inline void usp_state_copy(usp_state *to, const usp_state *from) {
    memcpy(to, from, usp_state_size(from));
}

static inline bool usp_state_equal(const usp_state *a, const usp_state *b) {
    return a->slot_count == b->slot_count && memcmp(a, b, usp_state_size(a)) == 0;
}

usp_value usp_state_get(const usp_state *state, unsigned reg);

/* Nothing known at all. */
void usp_state_clear(usp_state *state);

/* The state at a function's first instruction. */
void usp_state_at_entry(const usp_convention *abi, usp_state *state);

/* Applies an instruction's ops and clobbers, but not its transfer of control. */
void usp_state_apply(const usp_convention *abi, usp_state *state,
                     const usp_instruction *instruction);

void usp_state_set(const usp_convention *abi, usp_state *state, unsigned reg, usp_value value);
void usp_state_store(const usp_convention *abi, usp_state *state, usp_value address,
                     usp_value content);
void usp_state_move_sp(const usp_convention *abi, usp_state *state, int32_t bytes);

/* Forgets what a call may change. */
void usp_state_after_call(const usp_convention *abi, usp_state *state);

/* Forgets all but the frame, leaving what holds throughout a function's body. */
void usp_state_keep_frame(const usp_convention *abi, usp_state *state);

/* Whether the fp points at the slot where the caller's is saved. */
bool usp_state_has_frame_record(const usp_convention *abi, const usp_state *state);

/* The slot, or else the register, that holds the entry value of `reg`. NULL and USP_NO_REGISTER
 * if there is none. */
const usp_slot *usp_state_slot_of(const usp_state *state, unsigned reg);
unsigned usp_state_holder_of(const usp_state *state, unsigned reg);

/* Whether the caller could still be given back all of its general callee-saved registers. */
bool usp_state_keeps_callers_registers(const usp_convention *abi, const usp_state *state);

/* Reduces `state` to what also holds in `other`. False, with `state` spoilt, if the two cannot be
 * the same point of one function. */
bool usp_state_meet(const usp_convention *abi, usp_state *state, const usp_state *other);

#endif
