#include "unwind/outermost.h"

#include "unwind/os/os.h"
#include "unwind/scan.h"

/* `is_expected` if a table has led to a zero return address just below. */
static bool has_no_frames_above(usp_walker *walker, uint64_t sp, bool is_expected) {
    enum { WORDS = 65536 }; /* Enough for a program's environment, or a thread's local storage. */
    const usp_stack *stack = &walker->stack;
    const usp_memory *memory = &walker->space->memory;
    unsigned word = walker->arch->word_size;
    for (uint64_t slot = sp, value; slot - sp < (uint64_t)WORDS * word; slot += word) {
        if (stack->is_whole && slot >= stack->end)
            return true;
        /* What follows a coroutine's stack may be anyone's, and be unmapped at any time. */
        if (stack->can_grow && !usp_stack_holds(stack, slot, word))
            return is_expected ||
                   memory->protection(memory->context, stack->end) == USP_PROTECTION_NOT_EXECUTABLE;
        /* Where nothing at all can be read, the stack is missing rather than at its end. */
        if (!usp_walker_load(walker, slot, word, &value))
            return (slot > sp || is_expected) && !usp_walker_is_past_copy(walker, slot) &&
                   !usp_file_problem(memory->storage);
        usp_return_site site;
        if (usp_is_candidate(walker, slot, value, &site) && site.in_module)
            return false;
    }
    return false;
}

bool usp_is_at_stack_base(usp_walker *walker) {
    return has_no_frames_above(walker, usp_walker_sp(walker), false);
}

/* Whether `sp` is so close to the base that what lies above is debris from the thread's start. */
static bool is_beside_base(const usp_walker *walker, uint64_t sp) {
    const usp_stack *stack = &walker->stack;
    const usp_os_ops *os = usp_os_of(walker->space);
    if (stack->is_cut)
        return false;
    if (os->stack_granularity && !stack->is_whole &&
        usp_align_up(sp, os->stack_granularity) - sp <= os->debris_size)
        return true;
    return !stack->can_grow && usp_stack_holds(stack, sp, 0) && stack->end - sp <= os->debris_size;
}

/* An overflow that wrote zeros has left a terminator too, but in the middle of a run of them, which
 * begins in the frame's own buffer. */
static bool is_zeroed_by_overflow(usp_walker *walker, uint64_t sp) {
    enum { BELOW = 32, ABOVE = 128 };
    unsigned word = walker->arch->word_size;
    if (sp < usp_walker_sp(walker) + BELOW || is_beside_base(walker, sp))
        return false;
    for (uint64_t slot = sp - BELOW, value; slot < sp + ABOVE; slot += word)
        if (!usp_stack_holds(&walker->stack, slot, word) ||
            !usp_walker_load(walker, slot, word, &value) || value)
            return false;
    return true;
}

/* RISC-V's makecontext zeroes s0, and its table names that as the return address. */
static bool is_kept_in_saved_register(const usp_arch *arch, const usp_caller *caller) {
    const usp_location *link = usp_rule_find(caller->rule, arch->link);
    return caller->trust == USP_TRUST_CFI && link && link->kind == USP_LOCATION_IS &&
           link->base < USP_REGISTER_COUNT && (arch->callee_saved & USP_BIT(link->base));
}

bool usp_is_terminator(usp_walker *walker, const usp_caller *caller) {
    if (is_kept_in_saved_register(walker->arch, caller))
        return true;
    const usp_stack *stack = &walker->stack;
    uint64_t sp = usp_walker_sp(walker);
    if ((caller->trust != USP_TRUST_CFI && caller->sp < sp) ||
        is_zeroed_by_overflow(walker, caller->sp))
        return false;
    /* The chain may have jumped over frames. Unless it also led here, none may lie above this one,
     * and on a stack of unknown extent landing on zeros proves nothing. */
    bool is_chained = caller->trust > USP_TRUST_ANALYSIS;
    bool is_unchained = walker->trust == USP_TRUST_CONTEXT || walker->trust == USP_TRUST_SCAN;
    if (is_chained && (stack->can_grow || is_unchained))
        return !stack->can_grow && usp_is_at_stack_base(walker);
    if (is_beside_base(walker, caller->sp))
        return true;
    if (!usp_stack_holds(stack, caller->sp, 0))
        return !stack->bytes && has_no_frames_above(walker, caller->sp, true);
    /* Saved link registers lie at the bottom of their frames, so a wrong CFA can be above all. */
    return has_no_frames_above(walker, usp_has_link(walker->arch) ? sp : caller->sp, true);
}
