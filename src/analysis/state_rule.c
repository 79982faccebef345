#include "analysis/state_rule.h"

/* CFA - the sp at entry. */
static int32_t entry_height(const usp_arch *arch) {
    return arch->link == USP_NO_REGISTER ? arch->word_size : 0;
}

/* Wraps only for nonsense that the walk's checks then refuse. */
static int32_t difference(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

int32_t usp_state_height(const usp_convention *abi, const usp_state *state, unsigned reg) {
    usp_value value = state->registers[reg];
    if (!usp_value_from(value, abi->arch->sp) || (reg == abi->arch->sp && state->estimated_by))
        return INT32_MIN;
    return difference(entry_height(abi->arch), value.offset);
}

/* The register best trusted to hold an address with this base, or USP_NO_REGISTER. */
static unsigned anchor_for(const usp_convention *abi, const usp_state *state, unsigned base) {
    const usp_arch *arch = abi->arch;
    bool fp_serves = usp_value_from(state->registers[arch->fp], base);
    if (fp_serves && (usp_state_has_frame_record(abi, state) || state->estimated_by))
        return arch->fp;
    if (usp_value_from(state->registers[arch->sp], base))
        return arch->sp;
    if (fp_serves)
        return arch->fp;
    unsigned anchor = USP_NO_REGISTER;
    for (unsigned reg = 0; reg < USP_REGISTER_COUNT; reg++)
        if (usp_value_from(state->registers[reg], base) &&
            (anchor == USP_NO_REGISTER || (abi->callee_saved & USP_BIT(reg))))
            anchor = reg;
    return anchor;
}

static bool locate_slot(const usp_convention *abi, const usp_state *state, const usp_slot *slot,
                        usp_location *location) {
    if (slot->address.base == abi->arch->sp) {
        *location = usp_at(USP_CFA, difference(slot->address.offset, entry_height(abi->arch)));
        return true;
    }
    unsigned anchor = anchor_for(abi, state, slot->address.base);
    if (anchor == USP_NO_REGISTER)
        return false;
    *location = usp_at(anchor, difference(slot->address.offset, state->registers[anchor].offset));
    return true;
}

static bool locate_cfa(const usp_convention *abi, const usp_state *state, usp_location *cfa) {
    unsigned sp = abi->arch->sp, anchor = anchor_for(abi, state, sp);
    int32_t height = entry_height(abi->arch);
    /* gcc realigns with: lea ecx, [esp + 4]; and esp, -16; ...; push ecx */
    bool survives_calls =
        anchor == sp || (anchor != USP_NO_REGISTER && (abi->callee_saved & USP_BIT(anchor)));
    for (unsigned i = 0; !survives_calls && i < state->slot_count; i++) {
        const usp_slot *slot = &state->slots[i];
        if (usp_value_equal(slot->content, (usp_value){height, (uint16_t)sp, false}) &&
            slot->address.base != sp && locate_slot(abi, state, slot, cfa))
            return true;
    }
    if (anchor == USP_NO_REGISTER)
        return false;
    *cfa = usp_is(anchor, difference(height, state->registers[anchor].offset));
    return true;
}

/* A slot is preferred to a register that still has the value: it is right on paths that the
 * analysis did not see, and after a step that lost the register. */
static usp_location locate(const usp_convention *abi, const usp_state *state, unsigned reg) {
    usp_location location;
    for (unsigned i = 0; i < state->slot_count; i++)
        if (usp_is_entry_value(state->slots[i].content, reg) &&
            locate_slot(abi, state, &state->slots[i], &location))
            return location;
    unsigned holder = usp_state_holder_of(state, reg);
    return holder == USP_NO_REGISTER ? (usp_location){0} : usp_is(holder, 0);
}

bool usp_state_rule(const usp_convention *abi, const usp_state *state, usp_rule *rule) {
    const usp_arch *arch = abi->arch;
    if (state->flags & USP_STATE_OUTERMOST) {
        usp_outermost_rule(arch, rule);
        rule->flags |= USP_RULE_DERIVED;
        return true;
    }
    usp_location cfa, return_address = locate(abi, state, arch->pc);
    if (return_address.kind == USP_LOCATION_UNDEFINED || !locate_cfa(abi, state, &cfa))
        return false;
    usp_rule_init(rule, cfa);
    rule->flags = USP_RULE_DERIVED | (state->flags & USP_STATE_SIGNED ? USP_RULE_SIGNED_RETURN : 0);
    if ((state->estimated_by || (state->flags & USP_STATE_POPS_INFERRED)) && cfa.base == arch->sp) {
        rule->flags |= USP_RULE_SEARCH;
        rule->search_words = (uint16_t)usp_min(state->slack / arch->word_size, UINT8_MAX);
    }
    for (uint64_t left = abi->callee_saved; left; left &= left - 1) {
        unsigned reg = usp_lowest_bit(left);
        usp_location location = locate(abi, state, reg);
        if (!usp_location_equal(location, usp_is(reg, 0)))
            usp_rule_set(rule, reg, location);
    }
    if (!usp_location_equal(return_address, usp_is(arch->link, 0)))
        usp_rule_set(rule, arch->link == USP_NO_REGISTER ? arch->pc : arch->link, return_address);
    return true;
}
