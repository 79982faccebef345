#include "unwind/validate.h"

#include "unwind/frame_chain.h"
#include "unwind/os/os.h"
#include "unwind/outermost.h"

const char usp_returns_to_zero[] = "its return address is zero";

/* NULL if moving to `caller` is progress; otherwise why not. Within a stack the sp must rise. An
 * exact step may also move to a stack that the walk has not been on. */
static const char *lack_of_progress(const usp_walker *walker, const usp_caller *caller) {
    enum { MOST_SWITCHES = 64, MOST_UNANCHORED = 8 };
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
    /* A runtime's stacks may share one mapping, so where this one was entered tells nothing. */
    bool may_switch =
        caller->trust == USP_TRUST_RUNTIME ||
        (caller->sp < walker->stack_entry &&
         (caller->trust == USP_TRUST_CFI ||
          (caller->trust == USP_TRUST_FRAME_POINTER && usp_is_on_other_stack(walker, caller->sp))));
    if (!may_switch)
        return "the step would move the stack pointer backward";
    return walker->switches < MOST_SWITCHES ? NULL : "the walk has switched stacks 64 times";
}

/* A function may switch stacks without its table saying so. Then its fp leads to the old one. */
static bool has_switched_stacks(usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    uint64_t fp = walker->registers.value[arch->fp];
    return usp_walker_knows(walker, arch->fp) && usp_is_on_other_stack(walker, fp) &&
           usp_chain_reaches_module(walker, fp, 1);
}

/* Only addresses that a guess may return to are cached, so a hit is as good as a check. */
static bool has_return_address(usp_walker *walker, usp_caller *caller) {
    enum { LONGEST_GENERATED_CHAIN = 1024 };
    caller->cached = usp_walker_find_cached(walker, (usp_query){caller->pc, true});
    caller->kind = caller->cached ? USP_RETURN_UNSEEN : usp_check_return(walker, caller->pc).kind;
    if (caller->kind >= caller->needs)
        return caller->kind != USP_RETURN_UNKNOWN || !has_switched_stacks(walker);
    const usp_os_ops *os = usp_os_of(walker->space);
    if (caller->trust == USP_TRUST_CFI)
        return caller->kind == USP_RETURN_NO_CALL && os->may_have_interrupted &&
               os->may_have_interrupted(walker);
    /* Interpreters push return addresses by hand, and a stack copy comes without a JIT's code. */
    return caller->trust == USP_TRUST_FRAME_POINTER && caller->kind >= USP_RETURN_UNKNOWN &&
           caller->rule->cfa.base == walker->arch->fp &&
           usp_chain_reaches_module(walker, walker->registers.value[walker->arch->fp],
                                    LONGEST_GENERATED_CHAIN);
}

/* Just before it jumps to a landing pad, the C++ runtime replaces its own saved registers with
 * those of the pad's frame. Its return address is then a copy of one further up the stack. */
static bool is_delivering_exception(usp_walker *walker, const usp_caller *caller) {
    enum { WORDS = 8192 };
    unsigned word = walker->arch->word_size;
    if (!usp_rule_delivers_exception(walker->arch, caller->rule))
        return false;
    for (uint64_t slot = caller->sp, value;
         slot - caller->sp < (uint64_t)WORDS * word &&
         usp_stack_holds(&walker->stack, slot, word) && usp_walker_load(walker, slot, word, &value);
         slot += word)
        if ((value & walker->space->address_mask) == caller->pc)
            return true;
    return false;
}

static usp_outcome conclude(usp_outcome outcome, usp_stop *failure, usp_stop_reason reason,
                            uint64_t address, const char *cause) {
    *failure = (usp_stop){.reason = reason, .address = address, .cause = cause};
    return outcome;
}

static usp_outcome judge(usp_walker *walker, usp_caller *caller, usp_stop *failure) {
    unsigned flags = caller->rule ? caller->rule->flags : 0;
    if (flags & USP_RULE_OUTERMOST)
        return conclude(USP_ENDED, failure, USP_STOP_COMPLETE, 0, NULL);

    *failure = (usp_stop){0};
    if (!usp_apply(walker, caller, failure)) {
        bool is_sure =
            caller->trust <= USP_TRUST_ANALYSIS || walker->trust == USP_TRUST_FRAME_POINTER;
        bool ends = failure->reason == USP_STOP_STACK_COPY_ENDED && is_sure;
        return ends || !caller->rule ? USP_ENDED : USP_REFUSED;
    }

    const char *stuck = lack_of_progress(walker, caller);
    if (stuck)
        return conclude(caller->rule ? USP_REFUSED : USP_ENDED, failure, USP_STOP_NO_PROGRESS,
                        caller->sp, stuck);

    /* A runtime knows its frames, and a signal can interrupt anything, even a jump to nowhere. */
    if (!caller->rule || (flags & USP_RULE_SIGNAL_FRAME))
        return USP_ACCEPTED;

    if (!caller->pc && usp_is_terminator(walker, caller))
        return conclude(USP_ENDED, failure, USP_STOP_COMPLETE, 0, NULL);

    if (!has_return_address(walker, caller))
        return conclude(USP_REFUSED, failure, USP_STOP_BAD_UNWIND_INFO, caller->pc,
                        !caller->pc ? usp_returns_to_zero
                        : caller->kind == USP_RETURN_NOT_CODE
                            ? "its return address is not code"
                            : "its return address follows no call");

    if (is_delivering_exception(walker, caller))
        return conclude(
            USP_ENDED, failure, USP_STOP_NO_UNWIND_INFO, 0,
            "an exception is being delivered, and the frames up to its handler are gone");
    return USP_ACCEPTED;
}

usp_outcome usp_validate(usp_walker *walker, usp_caller *caller, usp_stop *failure) {
    usp_outcome outcome = judge(walker, caller, failure);
    bool may_end = caller->rule && (caller->rule->flags & USP_RULE_MAY_BE_OUTERMOST);
    return outcome != USP_ACCEPTED && may_end && !walker->misses_dropped
               ? conclude(USP_ENDED, failure, USP_STOP_COMPLETE, 0, NULL)
               : outcome;
}
