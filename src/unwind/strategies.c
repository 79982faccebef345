#include "unwind/strategies.h"

#include "unwind/call_fit.h"
#include "unwind/frame_chain.h"
#include "unwind/os/os.h"
#include "unwind/outermost.h"
#include "unwind/scan.h"
#include "unwind/validate.h"

static usp_rule *scratch_rule(usp_step_state *state) {
    return &state->found.answer.rule;
}

static bool propose(usp_step_state *state, const usp_rule *rule, usp_trust trust) {
    usp_walker *walker = state->walker;
    usp_caller *caller = &state->caller;
    *caller = (usp_caller){rule, .trust = trust, .needs = USP_RETURN_UNSEEN};
    if (rule->flags & USP_RULE_AFTER_ARGUMENTS)
        caller->sp_bias = walker->callee_arguments;
    if (rule->flags & USP_RULE_SEARCH)
        usp_choose_frame_size(walker, caller);
    /* A table may lead into an unregistered JIT's code. Into memory of unknown kind, a walk that
     * can afford it asks the machine code first. */
    if (caller->trust == USP_TRUST_CFI)
        caller->needs = usp_may_block(walker) ? USP_RETURN_GENERATED : USP_RETURN_UNKNOWN;
    return true;
}

static bool propose_outermost(usp_step_state *state) {
    usp_outermost_rule(state->walker->arch, scratch_rule(state));
    return propose(state, scratch_rule(state), USP_TRUST_CFI);
}

static void look_up(usp_step_state *state, uint32_t extra_flags) {
    const usp_walker *walker = state->walker;
    usp_look_up_rule(walker->space, usp_walker_query(walker), walker->flags | extra_flags,
                     &state->found);
}

/* The code at an entry point often has no table or a wrong one, and never returns. */
static bool is_entry_point(usp_step_state *state) {
    usp_walker *walker = state->walker;
    const usp_os_ops *os = usp_os_of(walker->space);
    return state->found.is_in_entry &&
           (walker->first_guess || os->is_thread_start(walker) || usp_is_at_stack_base(walker));
}

static bool as_new_thread(usp_step_state *state) {
    const usp_os_ops *os = usp_os_of(state->walker->space);
    return os->has_inherited_caller && os->has_inherited_caller(state->walker, &state->found) &&
           propose_outermost(state);
}

static bool ask_runtime(usp_step_state *state) {
    usp_walker *walker = state->walker;
    const usp_module *module = state->found.runtime;
    usp_registers *registers = &state->found.stepped;
    walker->misses_dropped = walker->has_dropped;
    if (walker->misses_dropped)
        return false;
    usp_walker_get_registers(walker, registers);
    usp_runtime_result result = module->step(module->step_context, registers);
    if (result != USP_RUNTIME_STEPPED)
        return result == USP_RUNTIME_OUTERMOST && propose_outermost(state);
    state->caller = (usp_caller){.registers = registers, .trust = USP_TRUST_RUNTIME};
    return true;
}

static USP_NOINLINE bool ask_host(usp_step_state *state) {
    usp_walker *walker = state->walker;
    const usp_host *host = walker->space->host;
    if (!host || !host->find_generated || (walker->flags & USP_WALK_NO_TABLES))
        return false;
    uint32_t flags = walker->flags | (walker->stack.is_own ? USP_WALK_OWN_THREAD : 0);
    return host->find_generated(usp_walker_query(walker), flags, &state->found.answer);
}

/* Looks the frame's rule up, and caches it if nothing can change it. */
static USP_NOINLINE void look_up_and_keep(usp_step_state *state) {
    const usp_walker *walker = state->walker;
    usp_query query = usp_walker_query(walker);
    usp_cache_item item = usp_begin_item(walker->space, query);
    look_up(state, 0);
    if (state->found.has_rule && state->found.is_final && !(walker->flags & USP_BYPASSES_CACHE) &&
        (!query.after_call || walker->return_kind >= USP_RETURN_UNSEEN))
        usp_keep_answer(walker->space, &item, &state->found.answer, state->found.is_unloadable);
}

/* A runtime's callback or a table, or the machine code where there is neither. */
static bool by_best_rule(usp_step_state *state) {
    usp_walker *walker = state->walker;
    usp_found_rule *found = &state->found;
    usp_rule *rule = scratch_rule(state);
    if (walker->cached) {
        usp_entry_rule(&walker->space->cache, walker->cached, rule);
    } else {
        look_up_and_keep(state);
        bool blames_table = found->reason != USP_STOP_NO_UNWIND_INFO && found->cause;
        state->no_rule = (usp_stop){.reason = found->reason,
                                    .address = blames_table ? found->problem_offset : 0,
                                    .cause = found->cause,
                                    .table = blames_table ? found->source : NULL};
        if (found->runtime)
            return ask_runtime(state);
        if (is_entry_point(state))
            return propose_outermost(state);
        if (!found->has_rule && !(found->reason == USP_STOP_NO_MODULE && ask_host(state)))
            return false;
    }
    state->best_trust = usp_rule_trust(rule);
    if (state->best_trust == USP_TRUST_FRAME_POINTER &&
        (walker->flags & USP_WALK_NO_FRAME_POINTERS))
        return false;
    propose(state, rule, state->best_trust);
    state->caller.is_guess |= !walker->cached && found->is_doubtful;
    return true;
}

/* Hand-written tables can be wrong where the code is not. */
static bool by_analysis(usp_step_state *state) {
    if (state->best_trust != USP_TRUST_CFI && state->best_trust != USP_TRUST_ANALYSIS)
        return false;
    look_up(state, USP_WALK_NO_TABLES);
    if (is_entry_point(state))
        return propose_outermost(state);
    state->is_derived = state->found.has_rule && (scratch_rule(state)->flags & USP_RULE_DERIVED);
    return state->is_derived && propose(state, scratch_rule(state), USP_TRUST_ANALYSIS);
}

/* And the fp can be lost or overwritten where the sp is not. */
static bool by_analysis_from_sp(usp_step_state *state) {
    usp_answer *answer = &state->found.answer;
    if (!state->is_derived || answer->cfa_from_sp.kind == USP_LOCATION_UNDEFINED)
        return false;
    answer->rule.cfa = answer->cfa_from_sp;
    return propose(state, &answer->rule, USP_TRUST_ANALYSIS);
}

/* Whoever makes a fiber's stack plants a return address that no call pushed. It is a frame if it
 * begins a function that is marked as outermost, or lies one instruction into a function, which is
 * how a runtime has it looked up like any other. */
static bool is_fiber_entry(usp_step_state *state, uint64_t pc) {
    usp_walker *walker = state->walker;
    usp_look_up_rule(walker->space, (usp_query){pc, false}, walker->flags, &state->found);
    uint64_t offset = pc - state->found.answer.function.start;
    return state->found.has_rule && (offset ? offset == walker->arch->instruction_alignment
                                            : scratch_rule(state)->flags & USP_RULE_OUTERMOST);
}

static bool at_fiber_entry(usp_step_state *state) {
    usp_walker *walker = state->walker;
    usp_query query = usp_walker_query(walker);
    if (!query.after_call || walker->cached)
        return false;
    if (!walker->return_kind)
        walker->return_kind = (uint8_t)usp_check_return(walker, query.pc).kind;
    return walker->return_kind == USP_RETURN_NO_CALL && is_fiber_entry(state, query.pc) &&
           propose_outermost(state);
}

static bool is_signal_return(usp_step_state *state, uint64_t pc) {
    usp_look_up_rule(state->walker->space, (usp_query){pc, true}, state->walker->flags,
                     &state->found);
    return state->found.has_rule && (scratch_rule(state)->flags & USP_RULE_SIGNAL_FRAME);
}

/* The code knew no better than the table, which leads to a JIT's code or to a planted frame. */
static bool by_table_after_all(usp_step_state *state) {
    usp_return_kind kind = state->best_kind;
    uint64_t pc = state->walker->stop.address;
    bool is_planted =
        kind == USP_RETURN_NO_CALL && (is_fiber_entry(state, pc) || is_signal_return(state, pc));
    bool may_be_generated = kind == USP_RETURN_UNKNOWN && usp_may_block(state->walker);
    if (state->best_trust != USP_TRUST_CFI || !(is_planted || may_be_generated))
        return false;
    look_up(state, 0);
    if (!state->found.has_rule && !ask_host(state))
        return false;
    propose(state, scratch_rule(state), USP_TRUST_CFI);
    state->caller.needs = kind;
    return true;
}

static bool in_system_call(usp_step_state *state) {
    const usp_os_ops *os = usp_os_of(state->walker->space);
    return os->in_system_call && os->in_system_call(state->walker, &state->found) &&
           propose(state, scratch_rule(state), USP_TRUST_CFI);
}

static bool without_red_zone(usp_step_state *state) {
    usp_walker *walker = state->walker;
    if (!usp_may_block(walker) || walker->stop.reason != USP_STOP_MEMORY_UNREADABLE ||
        usp_walker_sp(walker) - walker->stop.address - 1 >= walker->arch->red_zone)
        return false;
    look_up(state, 0);
    return state->found.has_rule && propose(state, scratch_rule(state), USP_TRUST_ANALYSIS) &&
           usp_find_stand_in(walker, &state->caller);
}

/* Asks one of the CPU's functions about the instruction that was interrupted. */
static USP_NOINLINE bool matches_code(usp_step_state *state,
                                      bool (*match)(usp_span code, usp_rule *rule)) {
    const usp_walker *walker = state->walker;
    usp_query query = usp_walker_query(walker);
    if (!match || query.after_call)
        return false;
    uint8_t code[16];
    usp_pc_info info;
    usp_pc_info_find(&info, walker->space, query.pc, usp_may_block(walker));
    usp_span bytes = {code, usp_read_code(&info, query.pc, code, sizeof code)};
    usp_pc_info_release(&info);
    return match(bytes, scratch_rule(state));
}

static bool as_jump_by_return(usp_step_state *state) {
    return state->best_kind == USP_RETURN_NO_CALL &&
           matches_code(state, state->walker->arch->jumps_by_return) &&
           propose(state, scratch_rule(state), USP_TRUST_ANALYSIS);
}

/* Proposes that the frame has not touched the stack, and tells about the call that this implies. */
static bool propose_leaf(usp_step_state *state, usp_trust trust, usp_return_site *site) {
    usp_stop failure;
    usp_leaf_rule(state->walker->arch, scratch_rule(state));
    return propose(state, scratch_rule(state), trust) &&
           usp_apply(state->walker, &state->caller, &failure) &&
           usp_may_be_return(state->walker, state->caller.pc, site);
}

static bool is_interrupted_in(const usp_walker *walker, usp_protection protection) {
    bool in_module;
    return !usp_walker_query(walker).after_call &&
           usp_check_pc(walker, usp_walker_pc(walker), &in_module) == protection;
}

/* After a call through a null or wild pointer nothing has run, so the state is a callee's first. */
static bool as_wild_call(usp_step_state *state) {
    usp_leaf_rule(state->walker->arch, scratch_rule(state));
    return is_interrupted_in(state->walker, USP_PROTECTION_NOT_EXECUTABLE) &&
           propose(state, scratch_rule(state), USP_TRUST_ANALYSIS);
}

/* Memory of unknown kind may be data or generated code. Either was called through a pointer. */
static bool as_call_to_unknown(usp_step_state *state) {
    usp_return_site site;
    return is_interrupted_in(state->walker, USP_PROTECTION_UNKNOWN) &&
           propose_leaf(state, USP_TRUST_ANALYSIS, &site) && site.call >= USP_CALL_THROUGH_SLOT;
}

/* That goes before the frame pointer if a register shows that it has only just happened. */
static bool as_fresh_call_to_unknown(usp_step_state *state) {
    const usp_walker *walker = state->walker;
    for (uint64_t left = walker->registers.known & ~USP_BIT(walker->arch->pc); left;
         left &= left - 1)
        if (walker->registers.value[usp_lowest_bit(left)] == usp_walker_pc(walker))
            return as_call_to_unknown(state);
    return false;
}

static bool outside_frame_record(usp_step_state *state) {
    return !(state->walker->flags & USP_WALK_NO_FRAME_POINTERS) &&
           matches_code(state, state->walker->arch->outside_frame) &&
           propose(state, scratch_rule(state), USP_TRUST_FRAME_POINTER);
}

/* Whether the frame's code is outside all modules, or is a range that a runtime has registered. */
static bool is_generated(const usp_walker *walker) {
    uint64_t address = usp_query_address(usp_walker_query(walker));
    address -= address % walker->arch->instruction_alignment;
    bool in_module;
    usp_check_pc(walker, address, &in_module);
    usp_pin pin = usp_map_pin(&walker->space->modules, address);
    bool is_registered = pin.module && pin.module->info.format == USP_FORMAT_RUNTIME;
    usp_unpin(&pin);
    return !in_module || is_registered;
}

/* In a function without a rule, the link register is the return address, or else what the
 * function's own last call has left. The second lies close to the pc. */
static bool by_link_register(usp_step_state *state) {
    enum { NEARBY = 2048 };
    usp_walker *walker = state->walker;
    const usp_arch *arch = walker->arch;
    usp_query query = usp_walker_query(walker);
    usp_return_site site;
    uint64_t entry, saved;
    if (!usp_has_link(arch) || query.after_call || state->best_trust ||
        (walker->flags & USP_WALK_NO_FRAME_POINTERS) ||
        !propose_leaf(state, USP_TRUST_FRAME_POINTER, &site))
        return false;
    uint64_t link = state->caller.pc;
    if (usp_walker_knows(walker, arch->fp) &&
        usp_walker_load(
            walker, usp_record_address(arch, walker->registers.value[arch->fp]) + arch->word_size,
            arch->word_size, &saved) &&
        (saved & walker->space->address_mask) == link) {
        /* The record is the caller's if that was called from the same place. */
        state->doubts_link = site.kind == USP_RETURN_UNSEEN && site.in_module;
        return false;
    }
    usp_fit fit = usp_call_fit(walker, &site, query, &entry);
    usp_pin pin = usp_map_pin(&walker->space->modules, query.pc);
    bool is_foreign =
        pin.module ? link - pin.module->info.base >= pin.module->info.length : site.in_module;
    usp_unpin(&pin);
    if (fit == USP_FIT_ELSEWHERE || (!is_foreign && is_generated(walker)))
        return false;
    state->caller.is_guess = !is_foreign && fit != USP_FIT_CERTAIN;
    state->doubts_link = state->caller.is_guess;
    return !state->caller.is_guess || link - query.pc + NEARBY > 2 * NEARBY;
}

/* Without a link register, a leaf such as a system call's stub has its caller at the sp. */
static bool by_top_of_stack(usp_step_state *state) {
    usp_walker *walker = state->walker;
    usp_query query = usp_walker_query(walker);
    usp_return_site site;
    uint64_t entry;
    if (usp_has_link(walker->arch) || query.after_call || state->best_trust ||
        (walker->flags & USP_WALK_NO_SCAN) || is_generated(walker) ||
        !propose_leaf(state, USP_TRUST_SCAN, &site))
        return false;
    state->caller.is_guess = true;
    return state->caller.pc != query.pc &&
           usp_is_candidate(walker, usp_walker_sp(walker), state->caller.pc, &site) &&
           (site.call ? usp_call_fit(walker, &site, query, &entry) >= USP_FIT_LIKELY
                      : state->caller.pc % 16);
}

static bool at_thread_start(usp_step_state *state) {
    usp_walker *walker = state->walker;
    const usp_os_ops *os = usp_os_of(walker->space);
    return usp_walker_query(walker).after_call && os->is_thread_start(walker) &&
           propose_outermost(state);
}

/* A zero fp proves nothing alone, but does with nothing above it. */
static bool at_end_of_chain(usp_step_state *state) {
    usp_walker *walker = state->walker;
    unsigned fp = walker->arch->fp;
    return !(walker->flags & USP_WALK_NO_FRAME_POINTERS) && usp_walker_knows(walker, fp) &&
           !walker->registers.value[fp] && !walker->stop.reason &&
           walker->trust != USP_TRUST_CONTEXT && walker->trust != USP_TRUST_SCAN &&
           usp_is_at_stack_base(walker) && propose_outermost(state);
}

static bool keeps_chain_by_custom(const usp_walker *walker) {
    return is_generated(walker) ||
           (walker->arch->chains_calls && usp_walker_query(walker).after_call);
}

/* Some systems' code keeps the chain by their ABI, but a function that has been interrupted may
 * still be a leaf. */
static bool is_sure_of_record(const usp_walker *walker) {
    const usp_os_ops *os = usp_os_of(walker->space);
    usp_query query = usp_walker_query(walker);
    return keeps_chain_by_custom(walker) ||
           (os->keeps_frame_chain && os->keeps_frame_chain(walker->arch) &&
            (query.after_call || usp_has_link(walker->arch)));
}

/* Of a CPU's conventions, the one whose record is nearest and holds a return address. */
static USP_NOINLINE usp_frame_record choose_record(usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    usp_frame_record chosen = {arch->fp, arch->record_offset}, next = chosen;
    uint64_t nearest = UINT64_MAX, pc;
    for (unsigned i = 0; arch->other_record_count && i <= arch->other_record_count; i++) {
        usp_return_site site;
        next = i ? arch->other_records[i - 1] : next;
        if (!usp_walker_knows(walker, next.fp))
            continue;
        uint64_t at = walker->registers.value[next.fp] + (uint64_t)next.offset;
        if (at - usp_walker_sp(walker) < nearest &&
            usp_walker_load(walker, at + arch->word_size, arch->word_size, &pc) &&
            usp_may_be_return(walker, pc, &site)) {
            nearest = at - usp_walker_sp(walker);
            chosen = next;
        }
    }
    return chosen;
}

static bool by_frame_pointer(usp_step_state *state) {
    usp_walker *walker = state->walker;
    const usp_arch *arch = walker->arch;
    if (walker->flags & USP_WALK_NO_FRAME_POINTERS)
        return false;
    usp_frame_record record = choose_record(walker);
    uint64_t fp = walker->registers.value[record.fp] + (uint64_t)record.offset;
    if (!usp_walker_knows(walker, record.fp) || fp % arch->word_size)
        return false;
    bool is_below = fp < usp_walker_sp(walker);
    if (is_below && !usp_is_on_other_stack(walker, fp))
        return false;
    /* Code may show that it does not keep to the custom. */
    bool is_sure = is_sure_of_record(walker) &&
                   !(keeps_chain_by_custom(walker) && (state->best_trust == USP_TRUST_ANALYSIS ||
                                                       usp_is_record_of_compiled_code(walker, fp)));
    usp_skip skip = is_below || is_sure ? USP_SKIPS_NOTHING : usp_chain_skips(walker, fp);
    usp_frame_record_rule(arch, record, scratch_rule(state));
    propose(state, scratch_rule(state), USP_TRUST_FRAME_POINTER);
    /* Of a thread that has not been stopped, the link register may hold a caller that is missed. */
    bool lacks_link = usp_has_link(arch) && !usp_walker_query(walker).after_call &&
                      !usp_walker_knows(walker, arch->link) && state->best_trust;
    state->caller.is_guess = skip == USP_MAY_SKIP || state->doubts_link || lacks_link;
    return skip != USP_SKIPS;
}

static bool by_scan(usp_step_state *state) {
    enum { LARGE_FRAME = 65536 };
    usp_walker *walker = state->walker;
    /* All that is left of a stack that ends inside this frame are its locals. */
    bool is_cut = walker->stop.reason == USP_STOP_MEMORY_UNREADABLE &&
                  walker->stop.address - walker->stack.end < LARGE_FRAME;
    return !(walker->flags & USP_WALK_NO_SCAN) && !is_cut &&
           usp_scan(walker, scratch_rule(state), &state->caller);
}

/* The scan found nothing up to the base of the stack, and threads begin in this library. */
static bool at_last_candidate(usp_step_state *state) {
    usp_walker *walker = state->walker;
    if (state->best_trust || (walker->flags & USP_WALK_NO_SCAN) || !walker->stack.is_whole ||
        !usp_walker_query(walker).after_call || !usp_is_in_entry_module(walker))
        return false;
    propose_outermost(state);
    return state->caller.is_guess = true;
}

const usp_strategy usp_strategies[] = {
    /* Tables and the machine code. */
    {as_new_thread, false},
    {at_fiber_entry, false},
    {by_best_rule, true},
    {by_analysis, true},
    {by_analysis_from_sp, true},
    {by_table_after_all, true},
    /* Moments that no table describes. */
    {in_system_call, false},
    {without_red_zone, false},
    {as_jump_by_return, false},
    {as_wild_call, false},
    {as_fresh_call_to_unknown, false},
    /* The frame-pointer chain. */
    {at_thread_start, false},
    {outside_frame_record, false},
    {by_link_register, false},
    {by_top_of_stack, false},
    {at_end_of_chain, false},
    {by_frame_pointer, false},
    {as_call_to_unknown, false},
    /* The stack alone. */
    {by_scan, false},
    {at_last_candidate, false},
    {0},
};
