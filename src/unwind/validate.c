#include "unwind/validate.h"

#include "unwind/outermost.h"
#include "unwind/place.h"
#include "unwind/scan.h"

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

/* Memory of unknown kind is taken for generated code or a return probe. But with the fp on another
 * stack, the function may have switched without its table saying so, and a call must precede. */
static bool may_be_code(usp_walker *walker, usp_query query) {
    usp_site site = usp_inspect(walker, query, 0);
    unsigned fp = walker->arch->fp;
    if (site.in_module || site.protection != USP_PROTECTION_UNKNOWN ||
        !usp_walker_knows(walker, fp) ||
        !usp_is_on_other_stack(walker, walker->registers.value[fp]))
        return site.protection != USP_PROTECTION_NOT_EXECUTABLE;
    site = usp_inspect(walker, query, USP_INSPECT_CALL);
    if (!site.has_code || usp_site_is_return(&site))
        return true;
    /* The fp is a general register in most code, so it counts only if it leads to a record. */
    uint64_t chained;
    unsigned word = walker->arch->word_size;
    if (!usp_walker_load(walker, walker->registers.value[fp] + word, word, &chained))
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
    if (!caller.pc && !is_signal && !is_guess_elsewhere &&
        usp_is_terminator(walker, &caller, trust)) {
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
