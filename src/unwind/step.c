#include "unwind/step.h"

#include "base/out_of_memory.h"
#include "unwind/lookup.h"
#include "unwind/outermost.h"
#include "unwind/scan.h"
#include "unwind/system_call.h"

/* A step in progress. The first refusal is the one reported: it is about the best source. */
typedef struct {
    usp_walker *walker;
    usp_found_rule found; /* Its rule doubles as scratch space for the later strategies. */
    usp_stop failure;
} step;

static USP_NOINLINE usp_outcome try_rule(step *state, const usp_rule *rule, usp_trust trust) {
    usp_stop failure;
    usp_outcome outcome = usp_attempt(state->walker, rule, trust, &failure);
    if (outcome == USP_ENDED || (outcome == USP_REFUSED && !state->failure.reason))
        state->failure = failure;
    return outcome;
}

static usp_outcome end(step *state, usp_stop_reason reason, const char *cause) {
    state->failure = (usp_stop){.reason = reason, .cause = cause};
    return USP_ENDED;
}

static USP_NOINLINE usp_outcome try_runtime(step *state, const usp_module *module) {
    usp_walker *walker = state->walker;
    if (walker->has_dropped) {
        walker->misses_dropped = true;
        return end(state, USP_STOP_NO_UNWIND_INFO, NULL);
    }
    usp_registers registers;
    usp_walker_get_registers(walker, &registers);
    usp_runtime_result result = module->step(module->step_context, &registers);
    if (result != USP_RUNTIME_STEPPED)
        return result == USP_RUNTIME_OUTERMOST ? end(state, USP_STOP_COMPLETE, NULL) : USP_REFUSED;

    const usp_arch *arch = walker->arch;
    uint64_t old_sp = usp_walker_sp(walker);
    usp_caller caller = {.sp = registers.value[arch->sp], .pc = registers.value[arch->pc]};
    caller.is_anchored = caller.sp != old_sp;
    /* A runtime's stacks may share one mapping, so where this one was entered tells nothing. */
    walker->stack_entry = old_sp;
    const char *stuck = usp_check_progress(walker, &caller, true);
    if (stuck || !usp_can_walk_from(arch, &registers))
        return end(state, USP_STOP_NO_PROGRESS,
                   stuck ? stuck : "the runtime's callback returned no pc or sp");
    registers.flags = USP_REGISTERS_AFTER_CALL;
    usp_copy_registers(&walker->registers, &registers);
    usp_walker_adopt_registers(walker);
    walker->trust = USP_TRUST_RUNTIME;
    walker->unanchored = caller.is_anchored ? 0 : (uint8_t)(walker->unanchored + 1);
    usp_note_progress(walker, old_sp);
    return USP_STEPPED;
}

/* Linux starts a program with its sp at argc, followed by that many pointers and a null one. */
static bool is_at_arguments(usp_walker *walker) {
    uint64_t sp = usp_walker_sp(walker), count, last, end;
    unsigned word = walker->arch->word_size;
    return usp_walker_load(walker, sp, word, &count) && count && count <= UINT16_MAX &&
           usp_walker_load(walker, sp + count * word, word, &last) && last > sp &&
           usp_walker_load(walker, sp + (count + 1) * word, word, &end) && !end;
}

/* The code at an entry point often has no table, and never returns. */
static bool is_entry_point(step *state) {
    usp_walker *walker = state->walker;
    uint64_t past_entry = state->found.past_entry;
    return past_entry && past_entry <= USP_LONGEST_ENTRY &&
           (is_at_arguments(walker) || usp_is_at_stack_base(walker, usp_walker_sp(walker)));
}

static bool derive_rule(const usp_walker *walker, usp_found_rule *found) {
    usp_look_up_rule(walker->space, usp_walker_query(walker), walker->flags | USP_WALK_NO_TABLES,
                     found);
    return found->has_rule && (found->answer.rule.flags & USP_RULE_DERIVED);
}

/* Whether a rule's caller is in no module, and not known to be code either. */
static USP_NOINLINE bool leads_outside_code(usp_walker *walker, const usp_rule *rule) {
    usp_caller caller = {0};
    usp_stop failure;
    if ((rule->flags & ~(USP_RULE_SIGNED_RETURN | USP_RULE_DERIVED)) ||
        !usp_locate_caller(walker, rule, &caller, &failure) ||
        usp_walker_find_cached(walker, (usp_query){caller.pc, true}))
        return false;
    usp_site site = usp_inspect(walker, (usp_query){caller.pc, true}, 0);
    return !site.in_module && site.protection == USP_PROTECTION_UNKNOWN;
}

/* Such a caller is either generated code or the data that a wrong table has run into. The table
 * stands unless the machine code leads to a return address in a module. */
static USP_NOINLINE bool try_second_opinion(step *state) {
    usp_walker *walker = state->walker;
    usp_found_rule second;
    usp_stop failure;
    second.pin = (usp_pin){0};
    bool has_stepped =
        derive_rule(walker, &second) && !leads_outside_code(walker, &second.answer.rule) &&
        usp_attempt(walker, &second.answer.rule, USP_TRUST_ANALYSIS, &failure) == USP_STEPPED;
    usp_unpin(&second.pin);
    return has_stepped;
}

static USP_NOINLINE bool ask_host(step *state) {
    usp_walker *walker = state->walker;
    const usp_host *host = walker->space->host;
    if (!host || !host->find_generated || (walker->flags & USP_WALK_NO_TABLES))
        return false;
    uint32_t flags = walker->flags | (walker->stack.is_own ? USP_WALK_OWN_THREAD : 0);
    return host->find_generated(usp_walker_query(walker), flags, &state->found.answer);
}

/* A trail takes a derived frame only once its address is known to follow a call. No step checks
 * that for one whose callee has a table. */
static USP_NOINLINE bool is_derived_at_call(const usp_walker *walker, const usp_rule *rule) {
    usp_query query = usp_walker_query(walker);
    if (!query.after_call || usp_rule_trust(rule) == USP_TRUST_CFI)
        return false;
    usp_site site = usp_inspect(walker, query, USP_INSPECT_CALL);
    return site.in_module && usp_site_is_return(&site);
}

/* A cached return address is taken for code unseen, but no step has checked the embedder's. */
static USP_NOINLINE bool is_unfit_return(const usp_walker *walker) {
    usp_query query = usp_walker_query(walker);
    return query.after_call && walker->trust <= USP_TRUST_RUNTIME &&
           usp_inspect(walker, query, 0).protection == USP_PROTECTION_NOT_EXECUTABLE;
}

/* Tables, or analysis where there are none. */
static usp_outcome try_best_rule(step *state) {
    usp_walker *walker = state->walker;
    usp_found_rule *found = &state->found;
    usp_query query = usp_walker_query(walker);
    const usp_cached_rule *cached = walker->cached;
    const usp_rule *rule = cached ? &cached->rule : &found->answer.rule;
    if (!cached) {
        usp_look_up_rule(walker->space, query, walker->flags, found);
        if (!found->has_rule && found->reason == USP_STOP_NO_MODULE)
            found->has_rule = ask_host(state);
        if (found->runtime)
            return try_runtime(state, found->runtime);
        if (is_entry_point(state))
            return end(state, USP_STOP_COMPLETE, NULL);
        if (!found->has_rule)
            return USP_REFUSED;
        /* Under another window's key it would outlive its code. The windows differ for a range
         * registered inside a library, and for a library that was loaded since the lookup. */
        if (found->is_final && found->key_delta == walker->window.delta && !is_unfit_return(walker))
            usp_walker_cache(walker, query, rule, is_derived_at_call(walker, rule));
    }
    usp_trust trust = usp_rule_trust(rule);
    if (trust == USP_TRUST_FRAME_POINTER && (walker->flags & USP_WALK_NO_FRAME_POINTERS))
        return USP_REFUSED;
    if (trust == USP_TRUST_CFI && (walker->flags & USP_WALK_MAY_BLOCK) &&
        leads_outside_code(walker, rule) && try_second_opinion(state))
        return USP_STEPPED;
    usp_outcome outcome = try_rule(state, rule, trust);
    if (outcome != USP_REFUSED || trust == USP_TRUST_FRAME_POINTER)
        return outcome;
    bool is_derived = derive_rule(walker, found);
    if (is_entry_point(state)) /* The table of glibc's loader gives its entry point a caller. */
        return end(state, USP_STOP_COMPLETE, NULL);
    if (!is_derived)
        return outcome;
    /* Hand-written tables can be wrong where the code is not. */
    if (trust == USP_TRUST_CFI)
        outcome = try_rule(state, &found->answer.rule, USP_TRUST_ANALYSIS);
    if (outcome != USP_REFUSED || found->answer.cfa_from_sp.kind == USP_LOCATION_UNDEFINED)
        return outcome;
    /* And the fp can be lost or overwritten where the sp is not. */
    found->answer.rule.cfa = found->answer.cfa_from_sp;
    return try_rule(state, &found->answer.rule, USP_TRUST_ANALYSIS);
}

/* A guess that fails says nothing new, so it leaves no failure behind. */
static usp_outcome try_guess(step *state, usp_trust trust) {
    usp_stop before = state->failure;
    usp_outcome outcome = try_rule(state, &state->found.answer.rule, trust);
    if (outcome == USP_REFUSED)
        state->failure = before;
    return outcome;
}

static usp_outcome try_system_call(step *state) {
    usp_walker *walker = state->walker;
    if (usp_is_in_signal_return(walker, &state->found.answer.rule))
        return try_guess(state, USP_TRUST_CFI);
    /* Only a rule that failed shows that the stack is a new one. It has also given the reason for
     * stopping, so `found` is free. */
    if (state->failure.reason && usp_is_new_thread(walker, &state->found))
        return end(state, USP_STOP_COMPLETE, NULL);
    return USP_REFUSED;
}

static usp_outcome try_without_red_zone(step *state) {
    enum { RED_ZONE = 128 };
    usp_walker *walker = state->walker;
    if (!(walker->flags & USP_WALK_MAY_BLOCK) ||
        state->failure.reason != USP_STOP_MEMORY_UNREADABLE ||
        usp_walker_sp(walker) - state->failure.address - 1 >= RED_ZONE)
        return USP_REFUSED;
    usp_found_rule *found = &state->found;
    usp_look_up_rule(walker->space, usp_walker_query(walker), walker->flags, found);
    return found->has_rule && usp_step_without_red_zone(walker, &found->answer.rule) ? USP_STEPPED
                                                                                     : USP_REFUSED;
}

static bool register_holds_pc(const usp_walker *walker) {
    for (uint64_t left = walker->registers.known & ~USP_BIT(walker->arch->pc); left;
         left &= left - 1)
        if (walker->registers.value[usp_lowest_bit(left)] == usp_walker_pc(walker))
            return true;
    return false;
}

/* After a call through a null or wild pointer nothing has run, so the state is a callee's first.
 * Memory of unknown kind may be generated code instead, whose frame pointer goes first unless a
 * register shows that it has only just been called. */
static USP_NOINLINE usp_outcome try_wild_call(step *state, bool is_last_chance) {
    usp_walker *walker = state->walker;
    usp_query query = usp_walker_query(walker);
    if (query.after_call)
        return USP_REFUSED;
    usp_site site = usp_inspect(walker, query, 0);
    bool is_wild = site.protection == USP_PROTECTION_NOT_EXECUTABLE;
    if (!is_wild && (site.protection == USP_PROTECTION_EXECUTABLE || site.in_module ||
                     !(is_last_chance || register_holds_pc(walker))))
        return USP_REFUSED;
    usp_rule *rule = &state->found.answer.rule;
    usp_leaf_rule(walker->arch, rule);
    /* What may be data or generated code must at least have been called through a pointer. */
    usp_caller caller = {0};
    usp_stop failure;
    if (!is_wild &&
        (!usp_locate_caller(walker, rule, &caller, &failure) ||
         usp_inspect(walker, (usp_query){caller.pc, true}, USP_INSPECT_CALL | USP_INSPECT_CHEAPLY)
                 .call != USP_CALL_INDIRECT))
        return USP_REFUSED;
    return try_guess(state, USP_TRUST_ANALYSIS);
}

static USP_NOINLINE bool is_outside_frame(const usp_walker *walker, usp_rule *rule) {
    uint8_t code[16];
    usp_place place;
    uint64_t pc = usp_walker_pc(walker);
    usp_place_find(&place, walker->space, pc, walker->flags & USP_WALK_MAY_BLOCK);
    usp_span bytes = {code, usp_place_read_code(&place, pc, code, sizeof code)};
    usp_unpin(&place.pin);
    return walker->arch->outside_frame(bytes, rule);
}

/* With a zero fp, this is all that marks the base of a coroutine of glibc's on arm64. No search can
 * find that base, since the next coroutine's frames may lie just above it. */
static bool is_context_start(const step *state) {
    usp_walker *walker = state->walker;
    if (!state->found.is_planted || walker->trust != USP_TRUST_CFI)
        return false;
    usp_site site = usp_inspect(walker, usp_walker_query(walker), USP_INSPECT_CALL);
    return !usp_site_is_return(&site);
}

static USP_NOINLINE usp_outcome try_frame_pointer(step *state) {
    usp_walker *walker = state->walker;
    const usp_arch *arch = walker->arch;
    usp_rule *rule = &state->found.answer.rule;
    if (walker->flags & USP_WALK_NO_FRAME_POINTERS)
        return USP_REFUSED;
    if (!usp_walker_query(walker).after_call && is_outside_frame(walker, rule)) {
        usp_outcome outcome = try_guess(state, USP_TRUST_FRAME_POINTER);
        if (outcome != USP_REFUSED)
            return outcome;
    }
    if (!usp_walker_knows(walker, arch->fp))
        return USP_REFUSED;
    uint64_t fp = walker->registers.value[arch->fp];
    if (!fp && !state->failure.reason && walker->trust != USP_TRUST_CONTEXT &&
        walker->trust != USP_TRUST_SCAN &&
        (is_context_start(state) || usp_is_at_stack_base(walker, usp_walker_sp(walker))))
        return end(state, USP_STOP_COMPLETE, NULL);
    if ((fp < usp_walker_sp(walker) && !usp_is_on_other_stack(walker, fp)) || fp % arch->word_size)
        return USP_REFUSED;
    usp_frame_pointer_rule(arch, rule);
    return try_guess(state, USP_TRUST_FRAME_POINTER);
}

static usp_outcome try_in_order(step *state) {
    if (usp_has_inherited_link(state->walker, &state->found))
        return end(state, USP_STOP_COMPLETE, NULL);
    state->found.reason = USP_STOP_NO_UNWIND_INFO;
    state->found.cause = NULL;
    usp_outcome outcome = try_best_rule(state);
    if (outcome == USP_REFUSED)
        outcome = try_system_call(state);
    if (outcome == USP_REFUSED)
        outcome = try_without_red_zone(state);
    if (outcome == USP_REFUSED)
        outcome = try_wild_call(state, false);
    if (outcome == USP_REFUSED)
        outcome = try_frame_pointer(state);
    if (outcome == USP_REFUSED)
        outcome = try_wild_call(state, true);
    if (outcome == USP_REFUSED && !(state->walker->flags & USP_WALK_NO_SCAN) &&
        usp_scan(state->walker))
        outcome = USP_STEPPED;
    return outcome;
}

/* A walk that may block can afford to learn of a library that was loaded since the last refresh. */
static USP_NOINLINE void refresh_if_stale(const usp_walker *walker) {
    usp_space *space = walker->space;
    if (!space->host || walker->cached)
        return;
    usp_place place;
    usp_place_find(&place, space, usp_query_address(usp_walker_query(walker)), false);
    usp_unpin(&place.pin);
    if (!place.module)
        space->host->refresh(NULL);
}

static USP_NOINLINE usp_stop_reason step_carefully(usp_walker *walker) {
    step state;
    state.walker = walker;
    state.failure = (usp_stop){0};
    state.found.pin = (usp_pin){0};
    walker->generation = atomic_load(&walker->space->cache.generation);
    usp_outcome outcome = try_in_order(&state);
    usp_unpin(&state.found.pin);
    if (outcome == USP_STEPPED)
        return USP_STOP_NONE;
    const usp_found_rule *found = &state.found;
    walker->stop = state.failure;
    if (!walker->stop.reason) {
        bool blames_table = found->reason != USP_STOP_NO_UNWIND_INFO && found->cause;
        walker->stop = (usp_stop){.reason = found->reason,
                                  .address = blames_table ? found->problem_offset : 0,
                                  .cause = found->cause,
                                  .table = blames_table ? found->source : NULL};
    }
    walker->stop.pc = usp_walker_pc(walker);
    walker->stop.flags = walker->frame_flags;
    return walker->stop.reason;
}

/* A step that ran short of memory may have guessed where a table would have answered. */
static USP_NOINLINE usp_stop_reason step_with_loading(usp_walker *walker) {
    usp_walker before = *walker;
    usp_oom_mark mark = usp_mark_oom();
    refresh_if_stale(walker);
    usp_stop_reason reason = step_carefully(walker);
    if (!usp_oom_since(mark))
        return reason;
    *walker = before;
    walker->stop =
        (usp_stop){.reason = USP_STOP_NO_UNWIND_INFO,
                   .flags = walker->frame_flags | USP_FRAME_NO_MEMORY,
                   .pc = usp_walker_pc(walker),
                   .cause = "memory ran out while its unwind information was being read"};
    return walker->stop.reason;
}

/* The common case: a cached rule of a simple shape, a frame inside the stack, and a caller that
 * is cached too. The checks of usp_attempt all hold then, and no module is touched. */
static bool step_quickly(usp_walker *walker) {
    const usp_cached_rule *cached = walker->cached;
    const usp_arch *arch = walker->arch;
    const usp_rule *rule = &cached->rule;
    const usp_stack *stack = &walker->stack;
    if (cached->is.shape > USP_SHAPE_FP || (walker->frame_flags & USP_FRAME_SP_ESTIMATED) ||
        (rule->flags & USP_RULE_FRAME_POINTER) || !usp_walker_knows(walker, rule->cfa.base) ||
        usp_walker_may_wrap(walker))
        return false;
    uint64_t cfa = walker->registers.value[rule->cfa.base] + (uint64_t)rule->cfa.offset;
    uint64_t lowest = cfa + (uint64_t)cached->is.lowest_offset;
    if (lowest < usp_walker_sp(walker) || lowest > cfa || cfa > stack->end)
        return false;
    const uint8_t *frame = stack->bytes + (cfa - stack->start);
    unsigned word = arch->word_size;
    uint64_t pc =
        usp_load_stack(frame + cached->is.return_offset, word) & walker->space->address_mask;
    const usp_cached_rule *next = usp_walker_find_quickly(walker, (usp_query){pc, true});
    if (!next || (cached->is.trust != USP_TRUST_CFI && !next->is.follows_call))
        return false;

    uint64_t known = walker->registers.known;
    for (unsigned i = 0; i < rule->count; i++) {
        usp_location saved = rule->saved[i];
        walker->registers.value[saved.target] = usp_load_stack(frame + saved.offset, word);
        known |= USP_BIT(saved.target);
    }
    walker->registers.known = arch->link == USP_NO_REGISTER ? known : known & ~USP_BIT(arch->link);
    walker->registers.value[arch->pc] = pc;
    walker->registers.value[arch->sp] = cfa;
    walker->trust = cached->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = rule->argument_bytes;
    walker->unanchored = 0;
    walker->cached = next;
    return true;
}

usp_stop_reason usp_step(usp_walker *walker) {
    if (walker->stop.reason)
        return walker->stop.reason;
    if (!walker->cached)
        walker->cached = usp_walker_find_cached(walker, usp_walker_query(walker));
    if (walker->cached && step_quickly(walker))
        return USP_STOP_NONE;
    if (walker->cached && walker->cached->is.shape == USP_SHAPE_OUTERMOST) {
        walker->stop = (usp_stop){
            .reason = USP_STOP_COMPLETE, .flags = walker->frame_flags, .pc = usp_walker_pc(walker)};
        return USP_STOP_COMPLETE;
    }
    return walker->flags & USP_WALK_MAY_BLOCK ? step_with_loading(walker) : step_carefully(walker);
}
