#include "unwind/attempt.h"

#include "unwind/place.h"
#include "unwind/search.h"

enum { MOST_SWITCHES = 64, MOST_UNANCHORED = 8 };

const char *usp_check_progress(const usp_walker *walker, const usp_caller *caller,
                               bool may_switch) {
    uint64_t sp = usp_walker_sp(walker);
    if (!caller->is_anchored && walker->unanchored == MOST_UNANCHORED)
        return "its rules keep giving callers without reading the stack";
    if (caller->is_stale && caller->sp <= sp)
        return "its rule puts the return address below the stack pointer";
    if (caller->sp > sp)
        return NULL;
    /* A frame can be empty while its return address is in a register. */
    if (caller->sp == sp)
        return !caller->is_anchored && caller->pc != usp_walker_pc(walker)
                   ? NULL
                   : "the step would repeat the frame";
    if (!may_switch || caller->sp >= walker->stack_entry)
        return "the step would move the stack pointer backward";
    return walker->switches < MOST_SWITCHES ? NULL : "the walk has switched stacks 64 times";
}

void usp_note_progress(usp_walker *walker, uint64_t old_sp) {
    if (usp_walker_sp(walker) < old_sp) {
        walker->switches++;
        walker->stack_entry = usp_walker_sp(walker);
    }
    if (!walker->stack.bytes || !usp_stack_holds(&walker->stack, usp_walker_sp(walker), 0))
        usp_walker_open_stack(walker, usp_walker_sp(walker));
}

bool usp_is_at_stack_base(usp_walker *walker, uint64_t sp) {
    enum { WORDS = 65536 }; /* Enough for a program's environment, or a thread's local storage. */
    unsigned word = walker->arch->word_size;
    for (uint64_t slot = sp, value; slot - sp < (uint64_t)WORDS * word; slot += word) {
        if (walker->stack.is_whole && slot >= walker->stack.end)
            return true;
        if (!usp_walker_load(walker, slot, word, &value))
            return !usp_walker_is_past_copy(walker, slot);
        usp_site site = usp_inspect(walker, (usp_query){value & walker->space->address_mask, true},
                                    USP_INSPECT_CALL | USP_INSPECT_CHEAPLY);
        if (site.in_module && usp_site_is_return(&site))
            return false;
    }
    return false;
}

/* A zero return address is the ABI's terminator only at the stack's base; anywhere else it is a
 * stack that was overwritten. Windows leaves debris from the thread's start-up above it. */
static bool is_terminator(usp_walker *walker, const usp_caller *caller, usp_trust trust) {
    uint64_t debris = walker->space->os == USP_OS_WINDOWS ? 8192 : 256;
    const usp_stack *stack = &walker->stack;
    /* A guess that lands on zeros proves nothing, where the base is not even known. */
    if (stack->can_grow && trust > USP_TRUST_ANALYSIS)
        return false;
    /* Nor is there any allowance for a frame pointer that no chain has vouched for. */
    if (trust > USP_TRUST_ANALYSIS &&
        (walker->trust == USP_TRUST_CONTEXT || walker->trust == USP_TRUST_SCAN))
        return usp_is_at_stack_base(walker, usp_walker_sp(walker));
    /* Where the base is not known, it is on Windows a multiple of the granularity of allocations.
     */
    if (walker->space->os == USP_OS_WINDOWS && !stack->is_whole && !stack->is_cut &&
        usp_align_up(caller->sp, 65536) - caller->sp <= debris)
        return true;
    if (!usp_stack_holds(stack, caller->sp, 0))
        return !stack->bytes && usp_is_at_stack_base(walker, caller->sp);
    /* On arm64 return addresses lie at the bottom of their frames, so a wrong CFA can be above all
     * of them. */
    bool has_link = walker->arch->link != USP_NO_REGISTER;
    return (!stack->is_cut && !stack->can_grow && stack->end - caller->sp <= debris) ||
           usp_is_at_stack_base(walker, has_link ? usp_walker_sp(walker) : caller->sp);
}

/* Memory of unknown kind is taken for generated code or a return probe. But with the fp on another
 * stack, the function may have switched without its table saying so, and a call must precede. */
static bool may_be_code(usp_walker *walker, usp_query query) {
    usp_site site = usp_inspect(walker, query, 0);
    unsigned fp = walker->arch->fp;
    if (site.in_module || site.protection != USP_PROTECTION_UNKNOWN ||
        !usp_walker_knows(walker, fp) || !usp_is_on_other_stack(walker, walker->value[fp]))
        return site.protection != USP_PROTECTION_NOT_EXECUTABLE;
    site = usp_inspect(walker, query, USP_INSPECT_CALL);
    if (!site.has_code || usp_site_is_return(&site))
        return true;
    /* The fp is a general register in most code, so it counts only if it leads to a record. */
    uint64_t chained;
    unsigned word = walker->arch->word_size;
    if (!usp_walker_load(walker, walker->value[fp] + word, word, &chained))
        return true;
    site = usp_inspect(walker, (usp_query){chained, true}, USP_INSPECT_CALL | USP_INSPECT_CHEAPLY);
    return !site.in_module || !usp_site_is_return(&site);
}

static bool is_believable(usp_walker *walker, const usp_caller *caller, usp_trust trust,
                          const usp_cached_rule **next) {
    usp_query query = {caller->pc, true};
    *next = usp_walker_find_cached(walker, query);
    if (*next && (trust == USP_TRUST_CFI || (*next)->is.follows_call))
        return true;
    if (trust == USP_TRUST_CFI)
        return may_be_code(walker, query);

    usp_site site = usp_inspect(walker, query, USP_INSPECT_CALL);
    if (usp_site_is_return(&site)) {
        const usp_cached_rule *checked =
            *next && site.in_module ? usp_walker_cache(walker, query, &(*next)->rule, true) : NULL;
        *next = checked ? checked : *next;
        return true;
    }
    /* Nothing can be said about code that is in no module and cannot be read, as when a stack copy
     * runs through a JIT. A chain is followed there if it goes on up the stack. */
    uint64_t next_fp;
    unsigned word = walker->arch->word_size;
    return trust == USP_TRUST_FRAME_POINTER && site.protection == USP_PROTECTION_UNKNOWN &&
           !site.has_code &&
           usp_walker_load(walker, caller->cfa - 2 * (uint64_t)word, word, &next_fp) &&
           next_fp >= caller->cfa && usp_stack_holds(&walker->stack, next_fp, word);
}

static usp_outcome refuse(usp_stop *failure, usp_stop_reason reason, uint64_t address,
                          const char *cause) {
    failure->reason = reason;
    failure->address = address;
    failure->cause = cause;
    return USP_REFUSED;
}

usp_outcome usp_attempt(usp_walker *walker, const usp_rule *rule, usp_trust trust,
                        usp_stop *failure) {
    *failure = (usp_stop){0};
    if (rule->flags & USP_RULE_OUTERMOST) {
        failure->reason = USP_STOP_COMPLETE;
        return USP_ENDED;
    }
    usp_caller caller = {0};
    if (rule->flags & USP_RULE_AFTER_ARGUMENTS)
        caller.sp_bias = walker->callee_arguments;
    if (rule->flags & USP_RULE_SEARCH) {
        uint64_t least = caller.sp_bias;
        caller.sp_bias = usp_choose_frame_size(walker, rule, least);
        if (trust == USP_TRUST_CFI && caller.sp_bias != least)
            trust = USP_TRUST_SCAN;
    }
    if (!usp_locate_caller(walker, rule, &caller, failure)) {
        bool is_sure = trust <= USP_TRUST_ANALYSIS || walker->trust == USP_TRUST_FRAME_POINTER;
        bool ends = failure->reason == USP_STOP_STACK_COPY_ENDED && is_sure;
        return ends || walker->misses_dropped ? USP_ENDED : USP_REFUSED;
    }

    bool is_signal = rule->flags & USP_RULE_SIGNAL_FRAME;
    bool may_switch = trust == USP_TRUST_CFI || (trust == USP_TRUST_FRAME_POINTER &&
                                                 usp_is_on_other_stack(walker, caller.sp));
    const char *stuck = usp_check_progress(walker, &caller, may_switch);
    if (stuck)
        return refuse(failure, USP_STOP_NO_PROGRESS, caller.sp, stuck);
    bool is_guess_elsewhere = trust != USP_TRUST_CFI && caller.sp < usp_walker_sp(walker);
    if (!caller.pc && !is_signal && !is_guess_elsewhere && is_terminator(walker, &caller, trust)) {
        failure->reason = USP_STOP_COMPLETE;
        return USP_ENDED;
    }
    /* A signal can interrupt anything, a jump to nowhere included. */
    const usp_cached_rule *next = NULL;
    if (!is_signal && !is_believable(walker, &caller, trust, &next))
        return refuse(failure, USP_STOP_BAD_UNWIND_INFO, caller.pc,
                      "its rule leads to a return address that is not one; the stack may have been "
                      "overwritten");
    uint64_t old_sp = usp_walker_sp(walker);
    usp_enter_caller(walker, rule, &caller, trust);
    usp_note_progress(walker, old_sp);
    walker->cached = next;
    return USP_STEPPED;
}
