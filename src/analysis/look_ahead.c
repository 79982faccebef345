#include "analysis/look_ahead.h"

#include "analysis/callee.h"

enum { MOST_PATHS = 64, MOST_INSTRUCTIONS = 4000 };

/* On a path, "entry" values are those at the instruction asked about. */
typedef struct {
    uint32_t address;
    usp_state state;
} path;

typedef struct {
    usp_program *program;
    USP_VECTOR(path) paths;
    size_t budget;
} search;

static void add_path(search *all, uint32_t address, const usp_state *state) {
    for (size_t i = 0; i < all->paths.count; i++)
        if (all->paths.items[i].address == address)
            return;
    if (all->paths.count < MOST_PATHS)
        (void)usp_vector_push(&all->paths, (path){address, *state});
}

/* Records that what is `found` at the return is the caller's `reg`. `sp` is the sp there. */
static void place(const usp_convention *abi, usp_value sp, usp_value found, unsigned reg,
                  usp_state *state) {
    const usp_arch *arch = abi->arch;
    usp_value original = {.base = (uint16_t)reg};
    if (!found.is_loaded) {
        unsigned holder = found.base == arch->pc ? arch->link : found.base;
        if (holder < USP_REGISTER_COUNT && holder != sp.base && !found.offset)
            state->registers[holder] = original;
    } else if (found.base == sp.base) {
        usp_value slot = {(int32_t)((uint32_t)found.offset - (uint32_t)sp.offset), arch->sp, false};
        usp_state_store(abi, state, slot, original);
    } else if (found.base == arch->sp) {
        usp_state_store(abi, state, (usp_value){found.offset, USP_REALIGNED, false}, original);
    }
}

/* At a return everything is as it was at the function's entry, which turns the view around. */
static bool invert(const usp_convention *abi, const usp_state *end, unsigned via,
                   usp_state *state) {
    const usp_arch *arch = abi->arch;
    usp_value sp = end->registers[arch->sp];
    if ((sp.base != arch->sp && sp.base != arch->fp) || (sp.base == arch->sp && sp.offset < 0) ||
        sp.offset == INT32_MIN)
        return false;
    usp_state_clear(state);
    state->registers[arch->sp].base = USP_REALIGNED;
    state->registers[sp.base] = (usp_value){-sp.offset, arch->sp, false};
    state->floor = abi->callees_may_pop ? state->registers[arch->sp].offset : 0;
    place(abi, sp, usp_state_get(end, via), arch->pc, state);
    for (uint64_t left = abi->callee_saved; left; left &= left - 1)
        place(abi, sp, end->registers[usp_lowest_bit(left)], usp_lowest_bit(left), state);
    return true;
}

static bool follow(search *all, path at, usp_state *result) {
    usp_program *program = all->program;
    const usp_convention *abi = &program->abi;
    while (all->budget) {
        all->budget--;
        usp_instruction next = *usp_program_lift(program, at.address);
        at.address += next.length;
        usp_state_apply(abi, &at.state, &next);
        if (next.flow == USP_FLOW_RETURN)
            return invert(abi, &at.state, next.via, result);
        /* pop {r4, lr}; bx ip is a tail call, which leaves all as a return does. */
        usp_value link = usp_state_get(&at.state, abi->arch->link);
        if (next.flow == USP_FLOW_JUMP && next.via != USP_ZERO && link.is_loaded &&
            link.base == abi->arch->sp && link.offset < at.state.registers[link.base].offset)
            return invert(abi, &at.state, abi->arch->link, result);
        if ((next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH) && next.via == USP_ZERO)
            add_path(all, next.target, &at.state);
        if (next.flow == USP_FLOW_JUMP || next.flow >= USP_FLOW_STOP)
            return false;
        if (next.flow != USP_FLOW_CALL)
            continue;
        /* Paths with fewer calls go first, since any call may be one that does not return. */
        usp_callee callee = usp_callee_of(program, &next, at.address, &at.state);
        uint32_t resumes = usp_program_skip_padding(program, at.address);
        if (callee.kind != USP_CALLEE_NEVER_RETURNS &&
            !usp_program_starts_function(program, resumes)) {
            usp_apply_call(program, &next, callee, at.address, &at.state);
            add_path(all, at.address, &at.state);
        }
        return false;
    }
    return false;
}

bool usp_look_ahead(usp_program *program, uint32_t address, size_t *budget, usp_state *state) {
    search all = {.program = program, .budget = usp_clamp(*budget, MOST_INSTRUCTIONS)};
    *budget -= all.budget;
    usp_state start = {0};
    usp_state_at_entry(&program->abi, &start);
    start.slot_count = 0;
    start.flags = USP_STATE_FOLLOWS_LOADS;
    add_path(&all, address, &start);
    bool is_found = false;
    for (size_t i = 0; !is_found && i < all.paths.count; i++)
        is_found = follow(&all, all.paths.items[i], state);
    usp_free(all.paths.items);
    *budget += all.budget;
    return is_found;
}
