/* The tuned path of a bulk walk. Async-signal-safe. */
#ifndef USP_UNWIND_SPRINT_H
#define USP_UNWIND_SPRINT_H

#include "unwind/trail.h"
#include "unwind/walker.h"

typedef struct usp_bulk {
    usp_walker walker;
    void *pcs;
    size_t count;
    size_t capacity;
    bool is_narrow;
    usp_trust *trusts;
    uint8_t *frame_flags;
    usp_trail *trail;
} usp_bulk;

static USP_ALWAYS_INLINE void usp_store_pc(void *pcs, bool is_narrow, size_t index, uint64_t pc) {
    if (sizeof(void *) == 4 && is_narrow)
        ((usp_unaligned32 *)pcs)[index] = (uint32_t)pc;
    else
        ((usp_unaligned64 *)pcs)[index] = pc;
}

static inline void usp_bulk_annotate(const usp_bulk *walk, size_t index, usp_trust trust,
                                     uint8_t flags) {
    if (walk->trusts)
        walk->trusts[index] = trust;
    if (walk->frame_flags)
        walk->frame_flags[index] = flags & USP_FRAME_AFTER_CALL;
}

/* Takes and stores as many steps as need no register but the sp and fp, and no rule that is not
 * cached. They are the steps that usp_step would take, but the other registers are dropped. */
void usp_sprint(usp_bulk *walk);

#endif
