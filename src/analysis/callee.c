#include "analysis/callee.h"

#include "analysis/no_return.h"

enum { LONGEST_HELPER = 40, MOST_PATHS = 64, MOST_INSTRUCTIONS = 2000 };

static uint32_t pack(usp_callee callee) {
    return (uint32_t)callee.pops << 8 | callee.kind;
}

static usp_callee unpack(uint32_t packed) {
    return (usp_callee){(usp_callee_kind)(packed & 0xff), (uint16_t)(packed >> 8)};
}

void usp_note_function_name(usp_program *program, uint32_t address, const char *name) {
    /* A program's own function may have any of the shorter names. */
    if (name[0] != '_' || !usp_is_named_no_return(name))
        return;
    for (unsigned depth = 0; depth < USP_CALLEE_DEPTHS; depth++)
        program->is_out_of_memory |= !usp_dict_put(&program->callees[depth], address,
                                                   pack((usp_callee){USP_CALLEE_NEVER_RETURNS, 0}));
}

static usp_callee_kind kind_by_name(const char *name) {
    if (usp_is_named_no_return(name))
        return USP_CALLEE_NEVER_RETURNS;
    return usp_is_named_may_return(name) ? USP_CALLEE_MAY_RETURN : USP_CALLEE_OPAQUE;
}

static usp_callee imported(usp_program *program, const usp_instruction *transfer,
                           const usp_state *state) {
    const usp_image *image = program->image;
    usp_value target = usp_state_get(state, transfer->via);
    /* 32-bit position-independent code finds its slots through ebx, and the image knows that. */
    const usp_lifter *lifter = program->lifter;
    bool is_narrow = lifter->pushes_arguments;
    bool has_slot =
        target.is_loaded && (target.base == USP_ZERO || (is_narrow && target.base == lifter->got));
    if (!has_slot || !image->import_at)
        return (usp_callee){USP_CALLEE_OPAQUE, 0};
    uint32_t slot = (uint32_t)target.offset, kind = (uint32_t)usp_dict_get(&program->imports, slot);
    if (!kind) {
        const char *name = image->import_at(image, (is_narrow ? 0 : image->base) + slot);
        kind = name ? kind_by_name(name) : USP_CALLEE_OPAQUE;
        usp_dict_put(&program->imports, slot, kind);
    }
    return unpack(kind);
}

static usp_callee examine(usp_program *program, uint32_t address, unsigned depth);

/* Follows the one path that takes no branch, up to a return or indirect jump. */
static bool run_straight(usp_program *program, uint32_t address, unsigned depth, usp_state *state,
                         usp_instruction *last) {
    const usp_convention *abi = &program->abi;
    for (unsigned count = 0; count < LONGEST_HELPER; count++) {
        *last = *usp_program_lift(program, address);
        usp_state_apply(abi, state, last);
        bool is_direct = last->via == USP_ZERO;
        address = last->flow == USP_FLOW_JUMP ? last->target : address + last->length;
        if (last->flow == USP_FLOW_RETURN || (last->flow == USP_FLOW_JUMP && !is_direct))
            return true;
        if (last->flow >= USP_FLOW_STOP)
            return false;
        if (last->flow != USP_FLOW_CALL)
            continue;
        /* __SEH_epilog4_GS: call __security_check_cookie; jmp __SEH_epilog4 */
        if (!abi->callees_may_pop || !is_direct ||
            usp_program_lift(program, address)->flow != USP_FLOW_JUMP ||
            pack(examine(program, last->target, depth + 1)) != USP_CALLEE_RETURNS)
            return false;
    }
    return false;
}

static bool keeps_convention(const usp_convention *abi, const usp_state *state) {
    uint64_t kept = abi->arch->word_size == 4 ? abi->callee_saved : USP_BIT(abi->arch->fp);
    for (uint64_t left = kept | USP_BIT(abi->arch->sp); left; left &= left - 1)
        if (!usp_is_entry_value(state->registers[usp_lowest_bit(left)], usp_lowest_bit(left)))
            return false;
    return true;
}

typedef struct {
    uint32_t paths[MOST_PATHS]; /* Where each starts; the first `taken` have been followed. */
    unsigned count, taken;
    unsigned budget;
    bool is_unsure; /* Some path left by a way that we cannot follow. */
} search;

static void add_path(search *state, uint32_t address) {
    for (unsigned i = 0; i < state->count; i++)
        if (state->paths[i] == address)
            return;
    if (state->count < MOST_PATHS)
        state->paths[state->count++] = address;
    else
        state->is_unsure = true;
}

/* Whether control comes back from a call inside the callee. */
static bool passes_call(usp_program *program, const usp_instruction *call, uint32_t next,
                        unsigned depth) {
    if (call->keeps_link)
        return true;
    usp_state state;
    usp_state_clear(&state);
    usp_state_apply(&program->abi, &state, call);
    usp_callee inner = call->via == USP_ZERO ? examine(program, call->target, depth + 1)
                                             : imported(program, call, &state);
    return inner.kind != USP_CALLEE_NEVER_RETURNS &&
           !usp_program_starts_function(program, usp_program_skip_padding(program, next));
}

static usp_callee seek_return(usp_program *program, uint32_t start, unsigned depth) {
    search state = {.paths = {start}, .count = 1, .budget = MOST_INSTRUCTIONS};
    while (state.taken < state.count) {
        for (uint32_t address = state.paths[state.taken++];;) {
            if (!state.budget--)
                return (usp_callee){USP_CALLEE_OPAQUE, 0};
            usp_instruction next = *usp_program_lift(program, address);
            address += next.length;
            if (next.flow == USP_FLOW_RETURN || next.may_return)
                return (usp_callee){USP_CALLEE_RETURNS, next.pops};
            bool jumps = next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH;
            if (jumps && next.via == USP_ZERO)
                add_path(&state, next.target);
            state.is_unsure |= jumps && next.via != USP_ZERO;
            if (next.flow == USP_FLOW_JUMP || next.flow >= USP_FLOW_STOP ||
                (next.flow == USP_FLOW_CALL && !passes_call(program, &next, address, depth)))
                break;
        }
    }
    return (usp_callee){state.is_unsure ? USP_CALLEE_OPAQUE : USP_CALLEE_NEVER_RETURNS, 0};
}

static usp_callee examine_anew(usp_program *program, uint32_t address, unsigned depth) {
    const usp_convention *abi = &program->abi;
    usp_state state;
    usp_instruction last;
    if (!usp_program_code(program, address).size)
        return (usp_callee){USP_CALLEE_OPAQUE, 0};
    usp_state_at_entry(abi, &state);
    state.flags |= USP_STATE_FOLLOWS_LOADS;
    if (run_straight(program, address, depth, &state, &last)) {
        if (usp_is_entry_value(usp_state_get(&state, last.via), abi->arch->pc))
            return (usp_callee){last.flow == USP_FLOW_RETURN && !keeps_convention(abi, &state)
                                    ? USP_CALLEE_HELPER
                                    : USP_CALLEE_RETURNS,
                                last.pops};
        usp_callee import = imported(program, &last, &state);
        if (last.flow == USP_FLOW_JUMP && import.kind != USP_CALLEE_OPAQUE &&
            seek_return(program, address, depth).kind != USP_CALLEE_RETURNS)
            return import;
    }
    usp_callee found = seek_return(program, address, depth);
    if (found.kind == USP_CALLEE_OPAQUE && usp_is_called_as_no_return(program, address))
        found.kind = USP_CALLEE_NEVER_RETURNS;
    return found;
}

/* Answers are remembered for each depth, so that none depends on the order of the questions. */
static usp_callee examine(usp_program *program, uint32_t address, unsigned depth) {
    if (depth >= USP_CALLEE_DEPTHS)
        return (usp_callee){USP_CALLEE_OPAQUE, 0};
    uint32_t packed = (uint32_t)usp_dict_get(&program->callees[depth], address);
    if (!packed) {
        packed = pack(examine_anew(program, address, depth));
        usp_dict_put(&program->callees[depth], address, packed);
    }
    return unpack(packed);
}

usp_callee usp_callee_of(usp_program *program, const usp_instruction *call, uint32_t next,
                         const usp_state *state) {
    if (call->keeps_link)
        return (usp_callee){USP_CALLEE_HELPER, 0};
    usp_callee callee =
        call->via == USP_ZERO ? examine(program, call->target, 0) : imported(program, call, state);
    if (callee.kind == USP_CALLEE_MAY_RETURN)
        callee.kind = usp_program_skip_padding(program, next) == next ? USP_CALLEE_OPAQUE
                                                                      : USP_CALLEE_NEVER_RETURNS;
    return callee;
}

static void run_helper(usp_program *program, const usp_instruction *call, usp_state *state) {
    const usp_convention *abi = &program->abi;
    const usp_arch *arch = abi->arch;
    usp_value sp = state->registers[arch->sp], fp = state->registers[arch->fp];
    usp_value size = state->registers[program->lifter->probe_size];
    if (arch->link == USP_NO_REGISTER)
        usp_state_move_sp(abi, state, -arch->word_size);
    if (!call->keeps_link)
        usp_state_set(abi, state, arch->link, usp_state_get(state, USP_NO_REGISTER));
    usp_instruction last;
    run_straight(program, call->target, 0, state, &last);
    if (arch->link == USP_NO_REGISTER)
        usp_state_move_sp(abi, state, arch->word_size + last.pops);
    usp_state_set(abi, state, USP_SCRATCH, usp_state_get(state, USP_NO_REGISTER));
    /* mov eax, 0x2000; call _chkstk moves the sp by eax, through arithmetic that we do not follow.
     */
    if (state->registers[arch->sp].base != sp.base && usp_value_from(size, USP_ZERO) &&
        size.offset > 0 && usp_value_equal(fp, state->registers[arch->fp]) &&
        program->lifter->pushes_arguments) {
        state->registers[arch->sp] = sp;
        usp_state_move_sp(abi, state, -size.offset);
    }
    if (abi->callees_may_pop)
        state->floor = state->registers[arch->sp].offset;
}

void usp_apply_call(usp_program *program, const usp_instruction *call, usp_callee callee,
                    uint32_t next, usp_state *state) {
    const usp_convention *abi = &program->abi;
    if (callee.kind == USP_CALLEE_HELPER) {
        run_helper(program, call, state);
        return;
    }
    /* mov eax, 0x2000; call __chkstk; sub rsp, rax: a probe keeps the size that it was given. */
    const usp_instruction *after = usp_program_lift(program, next);
    bool probes = after->op_count && after->ops[0].kind == USP_OP_SUBTRACT &&
                  after->ops[0].reg == abi->arch->sp;
    unsigned size_register = probes ? after->ops[0].other : USP_NO_REGISTER;
    usp_value size = usp_state_get(state, size_register);
    usp_state_after_call(abi, state);
    usp_state_set(abi, state, size_register, size);
    usp_state_move_sp(abi, state, callee.pops);
}

bool usp_is_epilogue_for(usp_program *program, uint32_t address, const usp_state *state) {
    const usp_arch *arch = program->abi.arch;
    usp_state end;
    usp_instruction last;
    usp_state_copy(&end, state);
    return run_straight(program, address, 0, &end, &last) && last.flow == USP_FLOW_RETURN &&
           usp_is_entry_value(usp_state_get(&end, last.via), arch->pc) &&
           keeps_convention(&program->abi, &end);
}
