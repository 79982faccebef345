/* A backtrace: addresses only, as fast as they can be had. */
#ifndef USP_UNWIND_BACKTRACE_H
#define USP_UNWIND_BACKTRACE_H

#include "unwind/fast/position.h"

typedef struct usp_backtrace_state {
    usp_walker walker;
    usp_pcs pcs;
    size_t count;
    bool skips_first; /* The walker's frame is the library's own, or is stored already. */
    bool may_be_fast;
    usp_trust *trusts;
    uint8_t *frame_flags;
    usp_trail *trail;
} usp_backtrace_state;

/* Walks as usp_walk does, with a walker that has just been started. False if a step needed a
 * register that the fast path had dropped: start again, without it. */
bool usp_finish_backtrace(usp_backtrace_state *walk, usp_stop *stop);

/* The result of a walk that could not start. */
size_t usp_refuse_backtrace(usp_stop *stop, const char *mistake);

/* As usp_walk, with complete options and with pcs of either size. */
size_t usp_walk_into(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, void *pcs, size_t pc_size, size_t capacity,
                     usp_stop *stop);

/* Sets all of `walk` but its walker. */
static USP_ALWAYS_INLINE void usp_backtrace_init(usp_backtrace_state *walk, usp_pcs pcs,
                                                 usp_trail *trail, bool may_be_fast) {
    walk->pcs = pcs;
    walk->count = 0;
    walk->skips_first = false;
    walk->may_be_fast = may_be_fast;
    walk->trusts = walk->frame_flags = NULL;
    walk->trail = trail;
}

static inline void usp_annotate_frame(const usp_backtrace_state *walk, size_t index,
                                      usp_trust trust, uint8_t flags) {
    if (walk->trusts)
        walk->trusts[index] = trust;
    if (walk->frame_flags)
        walk->frame_flags[index] = flags & USP_FRAME_AFTER_CALL;
}

#endif
