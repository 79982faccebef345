#include "unwind/outermost.h"

#include "unwind/place.h"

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
        if (!usp_walker_load(walker, slot, word, &value))
            return !usp_walker_is_past_copy(walker, slot) && !usp_file_problem(memory->storage);
        usp_site site = usp_inspect(walker, (usp_query){value & walker->space->address_mask, true},
                                    USP_INSPECT_CALL | USP_INSPECT_CHEAPLY);
        if (site.in_module && usp_site_is_return(&site))
            return false;
    }
    return false;
}

bool usp_is_at_stack_base(usp_walker *walker, uint64_t sp) {
    return has_no_frames_above(walker, sp, false);
}

/* Whether `sp` is so close to the base that what lies above is debris from the thread's start. */
static bool is_beside_base(const usp_walker *walker, uint64_t sp) {
    enum { DEBRIS = 256, WINDOWS_DEBRIS = 8192, WINDOWS_GRANULARITY = 65536 };
    const usp_stack *stack = &walker->stack;
    bool is_windows = walker->space->os == USP_OS_WINDOWS;
    uint64_t debris = is_windows ? WINDOWS_DEBRIS : DEBRIS;
    if (stack->is_cut)
        return false;
    /* A source that does not tell the base still has it where Windows can end an allocation. */
    if (is_windows && !stack->is_whole && usp_align_up(sp, WINDOWS_GRANULARITY) - sp <= debris)
        return true;
    return !stack->can_grow && usp_stack_holds(stack, sp, 0) && stack->end - sp <= debris;
}

bool usp_is_terminator(usp_walker *walker, const usp_caller *caller, usp_trust trust) {
    const usp_stack *stack = &walker->stack;
    uint64_t sp = usp_walker_sp(walker);
    /* A guess may have jumped over frames. Unless a chain led to it, none may lie above its start,
     * and on a stack of unknown extent landing on zeros proves nothing. */
    bool is_guess = trust > USP_TRUST_ANALYSIS;
    bool is_unchained = walker->trust == USP_TRUST_CONTEXT || walker->trust == USP_TRUST_SCAN;
    if (is_guess && (stack->can_grow || is_unchained))
        return !stack->can_grow && usp_is_at_stack_base(walker, sp);
    if (is_beside_base(walker, caller->sp))
        return true;
    if (!usp_stack_holds(stack, caller->sp, 0))
        return !stack->bytes && usp_is_at_stack_base(walker, caller->sp);
    /* On arm64 return addresses lie at the bottom of their frames, so a wrong CFA can be above all
     * of them. */
    return has_no_frames_above(walker, walker->arch->link != USP_NO_REGISTER ? sp : caller->sp,
                               true);
}
