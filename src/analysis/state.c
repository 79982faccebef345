#include "analysis/state.h"

static const usp_value unknown = {.base = USP_NO_REGISTER};

static usp_value plus(usp_value value, int64_t addend) {
    int64_t offset = value.offset + addend;
    if (value.base == USP_NO_REGISTER || (value.is_loaded && addend) || offset != (int32_t)offset)
        return unknown;
    value.offset = (int32_t)offset;
    return value;
}

usp_value usp_state_get(const usp_state *state, unsigned reg) {
    if (reg < USP_LIFTED_REGISTERS)
        return state->registers[reg];
    return (usp_value){.base = (uint16_t)reg};
}

void usp_state_clear(usp_state *state) {
    memset(state, 0, offsetof(usp_state, registers));
    state->compared = USP_NO_REGISTER;
    for (unsigned reg = 0; reg < USP_LIFTED_REGISTERS; reg++)
        state->registers[reg] = unknown;
}

void usp_state_at_entry(const usp_convention *abi, usp_state *state) {
    const usp_arch *arch = abi->arch;
    usp_state_clear(state);
    for (uint64_t left = abi->callee_saved | USP_BIT(arch->sp); left; left &= left - 1)
        state->registers[usp_lowest_bit(left)].base = (uint16_t)usp_lowest_bit(left);
    usp_value return_address = {.base = arch->pc};
    if (arch->link == USP_NO_REGISTER)
        state->slots[state->slot_count++] = (usp_slot){{.base = arch->sp}, return_address};
    else
        state->registers[arch->link] = return_address;
}

const usp_slot *usp_state_slot_of(const usp_state *state, unsigned reg) {
    for (unsigned i = 0; i < state->slot_count; i++)
        if (usp_is_entry_value(state->slots[i].content, reg))
            return &state->slots[i];
    return NULL;
}

unsigned usp_state_holder_of(const usp_state *state, unsigned reg) {
    if (usp_is_entry_value(state->registers[reg], reg))
        return reg;
    for (unsigned holder = 0; holder < USP_REGISTER_COUNT; holder++)
        if (usp_is_entry_value(state->registers[holder], reg))
            return holder;
    return USP_NO_REGISTER;
}

static uint64_t bit_if_entry_value(usp_value value) {
    return value.base < USP_REGISTER_COUNT && !value.offset && !value.is_loaded
               ? USP_BIT(value.base)
               : 0;
}

/* A bit for each register whose entry value is still somewhere. */
static uint64_t entry_values(const usp_state *state) {
    uint64_t found = 0;
    for (unsigned reg = 0; reg < USP_REGISTER_COUNT; reg++)
        found |= bit_if_entry_value(state->registers[reg]);
    for (unsigned i = 0; i < state->slot_count; i++)
        found |= bit_if_entry_value(state->slots[i].content);
    return found;
}

bool usp_state_keeps_callers_registers(const usp_convention *abi, const usp_state *state) {
    uint64_t general = abi->callee_saved & (USP_BIT(abi->arch->pc) - 1); /* Vectors come after. */
    return !(general & ~entry_values(state)) || (state->flags & USP_STATE_OUTERMOST);
}

bool usp_state_has_frame_record(const usp_convention *abi, const usp_state *state) {
    const usp_slot *saved = usp_state_slot_of(state, abi->arch->fp);
    return saved && usp_value_equal(saved->address, plus(state->registers[abi->arch->fp],
                                                         abi->arch->record_offset));
}

static bool is_caller_value(const usp_convention *abi, usp_value value) {
    return value.base < USP_REGISTER_COUNT && usp_is_entry_value(value, value.base) &&
           ((abi->callee_saved | USP_BIT(abi->arch->pc)) & USP_BIT(value.base));
}

static void remove_slot(usp_state *state, unsigned index) {
    state->slot_count--;
    memmove(&state->slots[index], &state->slots[index + 1],
            (state->slot_count - index) * sizeof(usp_slot));
}

/* A slot that the sp has passed is free for signal handlers to overwrite. One that holds the only
 * copy of something is kept all the same, since the sp may be an estimate. */
static void release_slots(const usp_convention *abi, usp_state *state, usp_value old_sp,
                          usp_value sp) {
    for (unsigned i = state->slot_count; i-- > 0;) {
        usp_slot slot = state->slots[i];
        bool is_passed = slot.address.base == sp.base
                             ? slot.address.offset < sp.offset &&
                                   (old_sp.base != sp.base || slot.address.offset >= old_sp.offset)
                             : slot.address.base == USP_REALIGNED && sp.base == abi->arch->sp;
        if (!is_passed)
            continue;
        bool is_needed = is_caller_value(abi, slot.content) &&
                         usp_state_holder_of(state, slot.content.base) == USP_NO_REGISTER;
        if (!is_needed)
            remove_slot(state, i);
    }
}

static bool uses_realigned(const usp_state *state) {
    for (unsigned reg = 0; reg < USP_REGISTER_COUNT; reg++)
        if (state->registers[reg].base == USP_REALIGNED)
            return true;
    for (unsigned i = 0; i < state->slot_count; i++)
        if (state->slots[i].address.base == USP_REALIGNED ||
            state->slots[i].content.base == USP_REALIGNED)
            return true;
    return false;
}

static void set_sp(const usp_convention *abi, usp_state *state, usp_value sp) {
    usp_value *held = &state->registers[abi->arch->sp], old_sp = *held;
    *held = unknown;
    if (sp.base == USP_NO_REGISTER || sp.base == USP_ZERO || sp.is_loaded) {
        held->base = uses_realigned(state) ? USP_NO_REGISTER : USP_REALIGNED;
        state->estimated_by = state->slack = 0;
        state->floor = 0;
        return;
    }
    *held = sp;
    if (old_sp.base != sp.base || sp.offset > old_sp.offset)
        release_slots(abi, state, old_sp, sp);
    if (old_sp.base != sp.base || sp.offset > state->floor)
        state->floor = abi->callees_may_pop ? sp.offset : 0;
}

void usp_state_set(const usp_convention *abi, usp_state *state, unsigned reg, usp_value value) {
    const usp_arch *arch = abi->arch;
    if (reg == arch->sp) {
        set_sp(abi, state, value);
    } else if (reg < USP_LIFTED_REGISTERS) {
        state->registers[reg] = value;
        /* xor ebp, ebp, without saving it, is how the ABI marks a thread's first frame. So is
         * mov lr, 0. */
        if ((reg == arch->fp || reg == arch->link) && usp_is_entry_value(value, USP_ZERO) &&
            (state->flags & USP_STATE_MAY_START_THREAD) &&
            !(entry_values(state) & USP_BIT(reg == arch->fp ? reg : arch->pc)))
            state->flags |= USP_STATE_OUTERMOST;
    }
}

void usp_state_move_sp(const usp_convention *abi, usp_state *state, int32_t bytes) {
    usp_value sp = state->registers[abi->arch->sp];
    if (sp.base != USP_NO_REGISTER)
        set_sp(abi, state, plus(sp, bytes));
}

static bool is_stack_address(const usp_convention *abi, const usp_state *state, usp_value value) {
    if (state->flags & USP_STATE_FOLLOWS_LOADS && usp_value_from(value, abi->arch->fp))
        return true;
    return usp_value_from(value, abi->arch->sp) || usp_value_from(value, USP_REALIGNED);
}

/* Few values matter: the caller's registers, a stack address where it may be the only way back to
 * the CFA, and the constant that a 32-bit function passes to its prologue helper. */
static bool is_worth_a_slot(const usp_convention *abi, const usp_state *state, usp_value content) {
    if (is_caller_value(abi, content))
        return true;
    if (usp_value_from(content, abi->arch->sp))
        return state->registers[abi->arch->sp].base != abi->arch->sp;
    return abi->callees_may_pop && usp_value_from(content, USP_ZERO) &&
           !(state->flags & USP_STATE_HAS_CALLED);
}

static void store(const usp_convention *abi, usp_state *state, usp_value address, usp_value content,
                  bool is_wanted) {
    if (!is_stack_address(abi, state, address))
        return;
    for (unsigned i = state->slot_count; i-- > 0;) {
        /* An estimated address may only seem to be that of a saved register. */
        bool is_safe = state->estimated_by && is_caller_value(abi, state->slots[i].content);
        if (usp_value_equal(state->slots[i].address, address) && !is_safe)
            remove_slot(state, i);
    }
    if (state->slot_count < USP_MOST_SLOTS && (is_wanted || is_worth_a_slot(abi, state, content)))
        state->slots[state->slot_count++] = (usp_slot){address, content};
}

void usp_state_store(const usp_convention *abi, usp_state *state, usp_value address,
                     usp_value content) {
    store(abi, state, address, content, false);
}

static usp_value load(const usp_convention *abi, const usp_state *state, const usp_op *op,
                      usp_value address) {
    /* Where the sp is not known exactly, pop esi is taken to restore esi. */
    bool is_vague = state->estimated_by || address.base == USP_NO_REGISTER;
    if (is_vague && op->base == abi->arch->sp && op->reg < USP_REGISTER_COUNT &&
        usp_state_slot_of(state, op->reg))
        return (usp_value){.base = op->reg};
    for (unsigned i = state->slot_count; i-- > 0;)
        if (usp_value_equal(state->slots[i].address, address))
            return state->slots[i].content;
    /* A load from a fixed address may be that of an imported function. */
    bool is_followed = address.base == USP_ZERO || (state->flags & USP_STATE_FOLLOWS_LOADS);
    if (!is_followed || address.is_loaded || address.base == USP_NO_REGISTER)
        return unknown;
    address.is_loaded = true;
    return address;
}

static void push(const usp_convention *abi, usp_state *state, usp_value content) {
    bool saves = is_caller_value(abi, content) && !usp_state_slot_of(state, content.base);
    usp_state_move_sp(abi, state, -abi->arch->word_size);
    usp_value sp = state->registers[abi->arch->sp];
    usp_state_store(abi, state, sp, content);
    if (saves && abi->callees_may_pop)
        state->floor = sp.offset;
}

static void move_many(const usp_convention *abi, usp_state *state, const usp_op *op) {
    const usp_arch *arch = abi->arch;
    uint64_t registers = (uint32_t)op->value;
    usp_value new_sp = unknown;
    usp_value address =
        plus(usp_state_get(state, op->base), (int64_t)(int8_t)op->other * arch->word_size);
    for (uint64_t left = registers; left; left &= left - 1) {
        usp_op one = {.reg = (uint8_t)usp_lowest_bit(left), .base = op->base};
        usp_value held = usp_state_get(state, one.reg);
        /* A frame that is pushed with the pc holds the entry's sp, which the epilogue loads. */
        if (op->kind == USP_OP_STORE_MANY)
            store(abi, state, address, held,
                  (registers & USP_BIT(arch->pc)) && usp_is_entry_value(held, arch->sp));
        else if (one.reg == arch->sp)
            new_sp = load(abi, state, &one, address);
        else
            usp_state_set(abi, state, one.reg == arch->pc ? USP_SCRATCH : one.reg,
                          load(abi, state, &one, address));
        address = plus(address, arch->word_size);
    }
    /* Last, as it releases the slots that the others come from. */
    if (op->kind == USP_OP_LOAD_MANY && (registers & USP_BIT(arch->sp)))
        set_sp(abi, state, new_sp);
}

static usp_value sum(const usp_state *state, const usp_op *op) {
    usp_value other = usp_state_get(state, op->other);
    if (!usp_value_from(other, USP_ZERO))
        return unknown;
    int64_t addend = other.offset * ((int64_t)1 << op->value);
    return plus(usp_state_get(state, op->base), op->kind == USP_OP_ADD ? addend : -addend);
}

static void assign(const usp_convention *abi, usp_state *state, const usp_op *op, usp_value value) {
    enum { LARGEST_ARGUMENT = 32 };
    unsigned sp = abi->arch->sp;
    usp_value old = usp_state_get(state, op->reg);
    if (op->reg == sp && op->base != sp)
        state->estimated_by = state->slack = 0;
    if (op->reg != sp || op->base != sp || old.base != USP_NO_REGISTER)
        usp_state_set(abi, state, op->reg, value);
    /* sub esp, n makes room for locals, unless it is small and comes after the first call. */
    int64_t reserved = (int64_t)old.offset - value.offset;
    if (op->reg == sp && abi->callees_may_pop && old.base == value.base &&
        reserved > (state->flags & USP_STATE_HAS_CALLED ? LARGEST_ARGUMENT : 0))
        state->floor = value.offset;
}

static void apply_op(const usp_convention *abi, usp_state *state, const usp_op *op) {
    switch (op->kind) {
    case USP_OP_SET:
        assign(abi, state, op, plus(usp_state_get(state, op->base), op->value));
        break;
    case USP_OP_ADD:
    case USP_OP_SUBTRACT:
        assign(abi, state, op, sum(state, op));
        break;
    case USP_OP_LOAD:
        usp_state_set(abi, state, op->reg,
                      load(abi, state, op, plus(usp_state_get(state, op->base), op->value)));
        break;
    case USP_OP_STORE:
        usp_state_store(abi, state, plus(usp_state_get(state, op->base), op->value),
                        usp_state_get(state, op->reg));
        break;
    case USP_OP_LOAD_MANY:
    case USP_OP_STORE_MANY:
        move_many(abi, state, op);
        break;
    case USP_OP_PUSH:
        push(abi, state, usp_state_get(state, op->reg));
        break;
    case USP_OP_COMPARE:
        state->compared = op->reg;
        break;
    case USP_OP_SIGN:
        state->flags =
            (uint8_t)((state->flags & ~USP_STATE_SIGNED) | (op->value ? USP_STATE_SIGNED : 0));
        break;
    default:
        state->flags |= USP_STATE_MAY_START_THREAD;
    }
}

void usp_state_apply(const usp_convention *abi, usp_state *state,
                     const usp_instruction *instruction) {
    if (instruction->flow != USP_FLOW_BRANCH)
        state->compared = USP_NO_REGISTER;
    for (unsigned i = 0; i < instruction->op_count; i++)
        apply_op(abi, state, &instruction->ops[i]);
    for (uint64_t left = instruction->clobbered; left; left &= left - 1)
        usp_state_set(abi, state, usp_lowest_bit(left), unknown);
    if (instruction->via != USP_SCRATCH)
        state->registers[USP_SCRATCH] = unknown;
}

void usp_state_after_call(const usp_convention *abi, usp_state *state) {
    uint64_t kept = abi->callee_saved | USP_BIT(abi->arch->sp);
    for (unsigned reg = 0; reg < USP_LIFTED_REGISTERS; reg++)
        if (!(kept & USP_BIT(reg)))
            state->registers[reg] = unknown;
    for (unsigned i = state->slot_count; i-- > 0;)
        if (state->slots[i].content.base == USP_ZERO)
            remove_slot(state, i);
    state->flags |= abi->callees_may_pop ? USP_STATE_HAS_CALLED : 0;
}

/* Whether the register points at a frame record of one of the CPU's other conventions. */
static bool points_at_other_record(const usp_arch *arch, const usp_state *state, unsigned reg) {
    const usp_slot *link = usp_state_slot_of(state, arch->pc);
    usp_value value = state->registers[reg];
    for (unsigned i = 0; link && i < arch->other_record_count; i++) {
        int64_t above = (int64_t)value.offset - link->address.offset;
        if (reg == arch->other_records[i].fp && usp_value_from(value, link->address.base) &&
            above >= -arch->word_size && above <= arch->word_size)
            return true;
    }
    return false;
}

void usp_state_keep_frame(const usp_convention *abi, usp_state *state) {
    const usp_arch *arch = abi->arch;
    bool sp_is_exact = state->registers[arch->sp].base == arch->sp && !state->estimated_by;
    bool has_record = usp_state_has_frame_record(abi, state);
    usp_value link = usp_state_get(state, arch->link);
    state->suspect = 0;
    usp_state_after_call(abi, state);
    if (!usp_state_slot_of(state, arch->pc))
        usp_state_set(abi, state, arch->link, link);
    for (uint64_t left = abi->callee_saved; left; left &= left - 1) {
        unsigned reg = usp_lowest_bit(left);
        bool locates_frame = (reg == arch->fp && has_record) ||
                             points_at_other_record(arch, state, reg) ||
                             (!sp_is_exact && is_stack_address(abi, state, state->registers[reg]));
        if (!locates_frame && usp_state_slot_of(state, reg))
            state->registers[reg] = unknown;
    }
}

static bool holds_slot(const usp_state *state, usp_slot slot) {
    for (unsigned i = 0; i < state->slot_count; i++)
        if (memcmp(&state->slots[i], &slot, sizeof slot) == 0)
            return true;
    return false;
}

/* Where there are several conventions, an fp need not point at its record. For Thumb, gcc has:
 *     push {r7, lr}; sub sp, 84; add r7, sp, 0 */
static bool shares_loose_fp(const usp_arch *arch, const usp_state *state, const usp_state *other) {
    for (unsigned i = 0; arch->other_record_count && i <= arch->other_record_count; i++) {
        unsigned fp = i ? arch->other_records[i - 1].fp : arch->fp;
        if (usp_value_from(state->registers[fp], arch->sp) &&
            usp_value_equal(state->registers[fp], other->registers[fp]))
            return true;
    }
    return false;
}

/* The sp may differ between paths if something else pins the frame: the fp after an alloca, or
 * the register that a loop of stack probes runs down to. */
static bool frame_is_pinned(const usp_convention *abi, const usp_state *state,
                            const usp_state *other) {
    unsigned fp = abi->arch->fp;
    bool sp_is_lost = state->registers[abi->arch->sp].base != abi->arch->sp ||
                      other->registers[abi->arch->sp].base != abi->arch->sp;
    unsigned pin = other->compared < USP_REGISTER_COUNT ? other->compared : fp;
    if (pin == fp && !sp_is_lost && !usp_state_has_frame_record(abi, state))
        return shares_loose_fp(abi->arch, state, other);
    for (unsigned reg = 0; sp_is_lost && reg < USP_REGISTER_COUNT; reg++)
        if (usp_value_from(state->registers[reg], abi->arch->sp) &&
            usp_value_equal(state->registers[reg], other->registers[reg]))
            return true;
    return is_stack_address(abi, state, state->registers[pin]) &&
           usp_value_equal(state->registers[pin], other->registers[pin]);
}

bool usp_state_meet(const usp_convention *abi, usp_state *state, const usp_state *other) {
    unsigned sp = abi->arch->sp;
    if ((state->flags | other->flags) & USP_STATE_OUTERMOST)
        return true;
    if (!usp_value_equal(state->registers[sp], other->registers[sp]) &&
        !frame_is_pinned(abi, state, other))
        return false;
    state->flags |= other->flags & USP_STATE_POPS_INFERRED;
    uint64_t dropped = 0;
    for (unsigned reg = 0; reg < USP_LIFTED_REGISTERS; reg++) {
        if (usp_value_equal(state->registers[reg], other->registers[reg]))
            continue;
        dropped |= bit_if_entry_value(state->registers[reg]);
        state->registers[reg] = unknown;
    }
    for (unsigned i = state->slot_count; i-- > 0;) {
        if (holds_slot(other, state->slots[i]))
            continue;
        dropped |= bit_if_entry_value(state->slots[i].content);
        remove_slot(state, i);
    }
    /* Two paths that both keep a register for the caller keep it in the same place. */
    return !dropped || !(dropped & ~entry_values(state) & entry_values(other));
}
