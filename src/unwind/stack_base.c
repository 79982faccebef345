#include "unwind/stack_base.h"

#include "unwind/place.h"

/* Memory above a stack of unknown extent. It may be anyone's, and be unmapped at any time, so it is
 * copied and not read in place. */
typedef struct {
    uint64_t start;
    size_t size;
    uint8_t bytes[128];
} chunk;

static bool load_slot(usp_walker *walker, chunk *above, uint64_t slot, uint64_t *value) {
    unsigned word = walker->arch->word_size;
    if (!walker->stack.can_grow || usp_stack_holds(&walker->stack, slot, word))
        return usp_walker_load(walker, slot, word, value);
    if (slot - above->start + word > above->size) {
        above->start = slot;
        above->size =
            usp_memory_read(&walker->space->memory, slot, above->bytes, sizeof above->bytes);
    }
    if (above->size < word)
        return false;
    *value = usp_load_stack(above->bytes + (slot - above->start), word);
    return true;
}

bool usp_is_at_stack_base(usp_walker *walker, uint64_t sp) {
    enum { WORDS = 65536 }; /* Enough for a program's environment, or a thread's local storage. */
    unsigned word = walker->arch->word_size;
    chunk above = {0};
    for (uint64_t slot = sp, value; slot - sp < (uint64_t)WORDS * word; slot += word) {
        if (walker->stack.is_whole && slot >= walker->stack.end)
            return true;
        if (!load_slot(walker, &above, slot, &value))
            return !usp_walker_is_past_copy(walker, slot) &&
                   !usp_file_problem(walker->space->memory.storage);
        usp_site site = usp_inspect(walker, (usp_query){value & walker->space->address_mask, true},
                                    USP_INSPECT_CALL | USP_INSPECT_CHEAPLY);
        if (site.in_module && usp_site_is_return(&site))
            return false;
    }
    return false;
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
    return usp_is_at_stack_base(walker, walker->arch->link != USP_NO_REGISTER ? sp : caller->sp);
}
