/* The bulk walk: addresses only, as fast as they can be had. */
#ifndef USP_UNWIND_BACKTRACE_H
#define USP_UNWIND_BACKTRACE_H

#include "unwind/fast/state.h"

typedef struct usp_bulk {
    usp_walker walker;
    usp_pcs pcs;
    size_t count;
    bool skips_first; /* The walker's frame is the library's own, or is stored already. */
    bool may_sprint;
    usp_trust *trusts;
    uint8_t *frame_flags;
    usp_trail *trail;
} usp_bulk;

/* Walks as usp_walk does, with a walker that has just been started. False if a step needed a
 * register that a sprint had dropped: start again, without sprints. */
bool usp_bulk_walk(usp_bulk *walk, usp_stop *stop);

/* The result of a walk that could not start. */
size_t usp_bulk_refuse(usp_stop *stop, const char *mistake);

/* As usp_walk, with complete options and with pcs of either size. */
size_t usp_walk_into(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, void *pcs, size_t pc_size, size_t capacity,
                     usp_stop *stop);

/* Sets all of `walk` but its walker. */
static USP_ALWAYS_INLINE void usp_bulk_init(usp_bulk *walk, usp_pcs pcs, usp_trail *trail,
                                            bool may_sprint) {
    walk->pcs = pcs;
    walk->count = 0;
    walk->skips_first = false;
    walk->may_sprint = may_sprint;
    walk->trusts = walk->frame_flags = NULL;
    walk->trail = trail;
}

static inline void usp_bulk_annotate(const usp_bulk *walk, size_t index, usp_trust trust,
                                     uint8_t flags) {
    if (walk->trusts)
        walk->trusts[index] = trust;
    if (walk->frame_flags)
        walk->frame_flags[index] = flags & USP_FRAME_AFTER_CALL;
}

#endif
