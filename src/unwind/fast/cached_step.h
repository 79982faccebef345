/* The common step, with all registers: a cached rule of a simple shape, a frame inside the stack,
 * and a caller that is cached too. All that usp_validate checks holds then. */
#ifndef USP_UNWIND_FAST_CACHED_STEP_H
#define USP_UNWIND_FAST_CACHED_STEP_H

#include "unwind/walker.h"

/* False, with the walker unchanged, if this is not such a step. */
static inline bool usp_step_cached(usp_walker *walker) {
    const usp_cache *cache = &walker->space->cache;
    const usp_shape *cached = usp_entry_shape(cache, walker->cached);
    const usp_arch *arch = walker->arch;
    const usp_rule *rule = &cached->rule;
    const usp_stack *stack = &walker->stack;
    if (cached->is.kind > USP_SHAPE_FP || (walker->frame_flags & USP_FRAME_SP_ESTIMATED) ||
        (rule->flags & USP_RULE_FRAME_POINTER) || !usp_walker_knows(walker, rule->cfa.base) ||
        usp_walker_may_wrap(walker))
        return false;
    uint64_t cfa = walker->registers.value[rule->cfa.base] + (uint64_t)rule->cfa.offset +
                   usp_entry_size(walker->cached);
    uint64_t lowest = cfa + (uint64_t)cached->is.lowest_offset;
    if (lowest < usp_walker_sp(walker) || lowest > cfa || cfa > stack->end)
        return false;
    const uint8_t *frame = stack->bytes + (cfa - stack->start);
    unsigned word = arch->word_size;
    uint64_t stored = usp_load_stack(frame + cached->is.return_offset, word);
    uint64_t pc = stored & walker->space->address_mask;
    usp_entry next = usp_cache_find_return(cache, pc);
    if (!next)
        return false;

    uint64_t known = walker->registers.known;
    for (unsigned i = 0; i < rule->count; i++) {
        usp_location saved = rule->saved[i];
        walker->registers.value[saved.target] = usp_load_stack(frame + saved.offset, word);
        known |= USP_BIT(saved.target);
    }
    walker->registers.known = usp_has_link(arch) ? known & ~USP_BIT(arch->link) : known;
    walker->registers.value[arch->pc] = pc;
    walker->registers.value[arch->sp] = cfa;
    walker->trust = cached->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->mode_bits = (uint8_t)stored & arch->mode_bits;
    walker->callee_arguments = rule->argument_bytes;
    walker->unanchored = 0;
    walker->return_kind = 0;
    walker->cached = next;
    return true;
}

#endif
