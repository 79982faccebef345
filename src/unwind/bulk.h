/* The bulk walk: addresses only, as fast as they can be had. */
#ifndef USP_UNWIND_BULK_H
#define USP_UNWIND_BULK_H

#include "unwind/trail.h"
#include "unwind/walker.h"

typedef struct usp_bulk {
    usp_walker walker;
    void *pcs;
    size_t count;
    size_t capacity;
    bool is_narrow;   /* `pcs` holds this host's pointers, and those have 32 bits. */
    bool skips_first; /* The registers are those of the library's own frame. */
    bool may_sprint;
    usp_trust *trusts;
    uint8_t *frame_flags;
    usp_trail *trail;
    uint64_t generation;      /* The cache's, when the walk began. */
    const uint8_t *stack_end; /* In the bytes of the stack that a sprint is on. */
} usp_bulk;

/* Walks as usp_walk does, with a walker that has just been started. False if a step needed a
 * register that a sprint had dropped: start the walker again and repeat the call, which then
 * does without sprints. */
bool usp_bulk_walk(usp_bulk *walk, usp_stop *stop);

/* The result of a walk that could not start. */
size_t usp_bulk_refuse(usp_stop *stop);

/* As usp_walk, with complete options and with pcs of either size. */
size_t usp_walk_into(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, void *pcs, size_t pc_size, size_t capacity,
                     usp_stop *stop);

/* Sets all of `walk` but its walker. */
static USP_ALWAYS_INLINE void usp_bulk_init(usp_bulk *walk, void *pcs, size_t pc_size,
                                            size_t capacity) {
    walk->pcs = pcs;
    walk->capacity = capacity;
    walk->is_narrow = pc_size == 4;
    walk->skips_first = false;
    walk->may_sprint = true;
    walk->trusts = walk->frame_flags = NULL;
    walk->trail = NULL;
}

static USP_ALWAYS_INLINE size_t usp_pc_size(const usp_bulk *walk) {
    return sizeof(void *) == 4 && walk->is_narrow ? 4 : 8;
}

static USP_ALWAYS_INLINE void usp_store_pc(void *pcs, size_t size, size_t index, uint64_t pc) {
    if (size == 4)
        ((usp_unaligned32 *)pcs)[index] = (uint32_t)pc;
    else
        ((usp_unaligned64 *)pcs)[index] = pc;
}

static USP_ALWAYS_INLINE uint64_t usp_load_pc(const void *pcs, size_t size, size_t index) {
    return size == 4 ? ((const usp_unaligned32 *)pcs)[index]
                     : ((const usp_unaligned64 *)pcs)[index];
}

static inline void usp_bulk_annotate(const usp_bulk *walk, size_t index, usp_trust trust,
                                     uint8_t flags) {
    if (walk->trusts)
        walk->trusts[index] = trust;
    if (walk->frame_flags)
        walk->frame_flags[index] = flags & USP_FRAME_AFTER_CALL;
}

#endif
