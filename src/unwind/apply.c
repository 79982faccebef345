#include "unwind/apply.h"

#include "formats/dwarf/expression.h"

typedef struct {
    usp_walker *walker;
    const usp_rule *rule;
    uint64_t sp_bias;
    const uint64_t *cfa; /* NULL while it is being worked out. */
    uint64_t stand_in;
    uint64_t last_read;
    bool read_failed;
    bool register_missing;
    const char *problem;
} evaluation;

static bool get_register(void *context, unsigned index, uint64_t *value) {
    evaluation *state = context;
    const usp_walker *walker = state->walker;
    if (!usp_walker_knows(walker, index)) {
        state->register_missing = true;
        state->problem = "its rule needs a register whose value was lost";
        return false;
    }
    *value = walker->registers.value[index] + (index == walker->arch->sp ? state->sp_bias : 0);
    return true;
}

static bool load(void *context, uint64_t address, unsigned size, uint64_t *value) {
    evaluation *state = context;
    if (state->stand_in && !state->cfa && address < usp_walker_sp(state->walker))
        address = state->stand_in;
    state->last_read = address;
    state->read_failed = !usp_walker_load(state->walker, address, size, value);
    return !state->read_failed;
}

static USP_NOINLINE bool run_expression(evaluation *state, usp_location location, uint64_t *value) {
    usp_expression_host host = {state->walker->arch, get_register, load, state};
    usp_span bytecode = usp_expression_bytecode(state->rule, location);
    state->problem = usp_evaluate_expression(&host, bytecode, state->cfa, value);
    return !state->problem;
}

static bool evaluate(evaluation *state, usp_location location, uint64_t *value) {
    const usp_arch *arch = state->walker->arch;
    if (location.kind == USP_LOCATION_UNDEFINED) {
        state->problem = "its rule leaves the caller undefined";
        return false;
    }
    if (usp_is_expression(location)) {
        if (!run_expression(state, location, value))
            return false;
    } else {
        if (location.base == USP_CFA && state->cfa)
            *value = *state->cfa;
        else if (!get_register(state, location.base, value))
            return false;
        *value = (*value + (uint64_t)location.offset) & usp_word_mask(arch);
    }
    bool is_address =
        location.kind == USP_LOCATION_AT || location.kind == USP_LOCATION_AT_EXPRESSION;
    return !is_address || load(state, *value, arch->word_size, value);
}

/* With a link register a frame record may lie anywhere in its frame, so a frame-pointer step finds
 * the caller's fp but not its sp. A rule that says where that record is gives the CFA back. */
static usp_location cfa_location(const usp_walker *walker, const usp_rule *rule) {
    const usp_arch *arch = walker->arch;
    if (!(walker->frame_flags & USP_FRAME_SP_ESTIMATED) || rule->cfa.base != arch->sp)
        return rule->cfa;
    const usp_location *record = usp_rule_find(rule, arch->fp);
    bool has_record = record && record->kind == USP_LOCATION_AT && record->base == USP_CFA &&
                      record->offset < 0 && record->offset > INT32_MIN;
    return has_record ? usp_is(arch->fp, -record->offset) : rule->cfa;
}

static usp_location return_location(const usp_arch *arch, const usp_rule *rule) {
    const usp_location *location = usp_rule_find(rule, arch->pc);
    if (!location)
        location = usp_rule_find(rule, arch->link);
    return location ? *location : usp_is(arch->link, 0);
}

static bool fail(const evaluation *state, usp_stop *failure) {
    usp_walker *walker = state->walker;
    walker->misses_dropped |= state->register_missing && walker->has_dropped;
    if (state->read_failed) {
        bool is_cut = usp_walker_is_past_copy(walker, state->last_read);
        failure->reason = is_cut ? USP_STOP_STACK_COPY_ENDED : USP_STOP_MEMORY_UNREADABLE;
        failure->address = state->last_read;
    } else {
        failure->reason =
            state->register_missing ? USP_STOP_NO_UNWIND_INFO : USP_STOP_BAD_UNWIND_INFO;
        failure->cause = state->problem;
    }
    return false;
}

bool usp_apply(usp_walker *walker, usp_caller *caller, usp_stop *failure) {
    enum { LARGEST_SIGNAL_FRAME = 16384 };
    const usp_arch *arch = walker->arch;
    const usp_rule *rule = caller->rule;
    if (!rule) {
        if (!usp_can_walk_from(arch, caller->registers)) {
            *failure = (usp_stop){USP_STOP_NO_PROGRESS,
                                  .cause = "the runtime's callback returned no pc or sp"};
            return false;
        }
        caller->cfa = caller->sp = caller->registers->value[arch->sp];
        caller->pc = caller->registers->value[arch->pc];
        caller->is_anchored = caller->sp != usp_walker_sp(walker);
        return true;
    }
    evaluation state = {walker, rule, caller->sp_bias, .stand_in = caller->stand_in};
    if (!evaluate(&state, cfa_location(walker, rule), &caller->cfa))
        return fail(&state, failure);
    state.cfa = &caller->cfa;
    const usp_location *saved_sp = usp_rule_find(rule, arch->sp);
    caller->sp = caller->cfa;
    if (saved_sp && !evaluate(&state, *saved_sp, &caller->sp))
        return fail(&state, failure);
    state.last_read = 0;
    if (!evaluate(&state, return_location(arch, rule), &caller->pc))
        return fail(&state, failure);
    caller->mode_bits = (uint8_t)caller->pc & arch->mode_bits;
    caller->pc &= walker->space->address_mask;
    if (rule->flags & USP_RULE_SIGNED_RETURN)
        caller->pc &= ~arch->guest_authentication_mask;
    uint64_t sp = usp_walker_sp(walker);
    caller->is_stale =
        state.last_read < sp && sp - state.last_read < LARGEST_SIGNAL_FRAME && state.last_read;
    caller->is_anchored = state.last_read >= sp && (state.last_read < caller->sp ||
                                                    state.last_read - sp < LARGEST_SIGNAL_FRAME);
    return true;
}

static void restore_registers(usp_walker *walker, const usp_caller *caller) {
    const usp_arch *arch = walker->arch;
    const usp_rule *rule = caller->rule;
    bool is_signal = rule->flags & USP_RULE_SIGNAL_FRAME;
    bool loses_others = caller->trust >= USP_TRUST_FRAME_POINTER;
    uint64_t known = walker->registers.known & (loses_others ? USP_BIT(arch->fp) : UINT64_MAX);

    /* gcc's tables for a realigned frame go on locating registers by the fp after the epilogue has
     * restored them and it. That shows in an fp that points outside the frame. */
    uint64_t sp = usp_walker_sp(walker);
    bool has_left_frame = !(walker->frame_flags & USP_FRAME_AFTER_CALL) &&
                          caller->trust == USP_TRUST_CFI && rule->cfa.kind == USP_LOCATION_IS &&
                          rule->cfa.base != arch->fp && !is_signal &&
                          usp_walker_knows(walker, arch->fp) &&
                          walker->registers.value[arch->fp] - sp >= caller->cfa - sp;

    /* Every location speaks of the old registers, so read them all before writing any. */
    uint64_t restored[USP_REGISTER_COUNT], found = 0;
    for (unsigned i = 0; i < rule->count; i++) {
        usp_location saved = rule->saved[i];
        if (saved.base == arch->fp && has_left_frame)
            continue;
        evaluation state = {walker, rule, caller->sp_bias, .cfa = &caller->cfa};
        if (evaluate(&state, saved, &restored[saved.target])) {
            found |= USP_BIT(saved.target);
            continue;
        }
        /* gcc's epilogues leave a popped register described as saved, in a slot that is now below
         * the sp and so not in a stack copy. The register itself already has the value. */
        bool was_popped = saved.target == arch->fp && state.read_failed && state.last_read < sp &&
                          !(walker->frame_flags & USP_FRAME_AFTER_CALL);
        known &= was_popped ? UINT64_MAX : ~USP_BIT(saved.target);
        walker->misses_dropped |=
            saved.target == arch->fp && state.register_missing && walker->has_dropped;
    }
    for (uint64_t left = found; left; left &= left - 1)
        walker->registers.value[usp_lowest_bit(left)] = restored[usp_lowest_bit(left)];
    walker->registers.known = known | found | USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (usp_has_link(arch) && !is_signal)
        walker->registers.known &= ~USP_BIT(arch->link);
    walker->registers.value[arch->pc] = caller->pc;
    walker->registers.value[arch->sp] = caller->sp;
    walker->frame_flags = is_signal ? 0 : USP_FRAME_AFTER_CALL;
    walker->mode_bits = caller->mode_bits;
    if (usp_has_link(arch) && loses_others && !arch->record_ends_frame)
        walker->frame_flags |= USP_FRAME_SP_ESTIMATED;
    walker->callee_arguments = rule->argument_bytes;
}

void usp_commit(usp_walker *walker, const usp_caller *caller) {
    if (caller->is_guess)
        usp_walker_note_guess(walker);
    if (caller->sp < usp_walker_sp(walker)) {
        walker->switches++;
        walker->stack_entry = caller->sp;
    }
    if (caller->rule) {
        restore_registers(walker, caller);
    } else {
        usp_copy_registers(&walker->registers, caller->registers);
        walker->registers.flags = USP_REGISTERS_AFTER_CALL;
        usp_walker_adopt_registers(walker);
    }
    walker->trust = caller->trust;
    walker->unanchored = caller->is_anchored ? 0 : (uint8_t)(walker->unanchored + 1);
    walker->return_kind = (uint8_t)caller->kind;
    walker->cached = caller->cached;
    if (!walker->stack.bytes || !usp_stack_holds(&walker->stack, caller->sp, 0))
        usp_walker_open_stack(walker, caller->sp);
}
