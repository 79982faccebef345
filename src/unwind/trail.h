/* The trail: the frames of a thread's last bulk walk, kept so that the next can verify them.
 *
 * Looking frames up is a chain of dependent loads: slot, entry, rule, next slot. But under a rule
 * of USP_SHAPE_SP, a frame's pc alone fixes where the next slot is. So once a walk finds the pc
 * of an old frame in that frame's slot, the next slot is known without a lookup, and if that too
 * holds its old pc, so is the one after. These loads are independent, and what they verify is all
 * that the old steps depended on. A step of any other kind ends such a run. */
#ifndef USP_UNWIND_TRAIL_H
#define USP_UNWIND_TRAIL_H

#include "unwind/cache.h"

/* Set in the key of a frame that starts a new run. */
#define USP_TRAIL_BREAK USP_BIT(63)

typedef struct usp_footprint {
    uint64_t key;  /* The pc's cache key, which also tells one build of a library from another. */
    int32_t slot;  /* Where the pc was read, counting back from the stack's end. */
    uint16_t rule; /* The place of the pc's rule in the cache's pool. */
    uint16_t to_fp_saver; /* How many frames on, from 0, is the next whose rule saves the fp. */
} usp_footprint;

/* The old walk's footprints fill `prints` from `first` up to `capacity`, innermost first. The walk
 * in progress writes its own from 0 up, and they move in front of the old ones that it kept. */
struct usp_trail {
    uint64_t generation; /* The cache's, when the footprints were made. */
    uint64_t middle_pc;  /* Of the last walk, while resting. */
    uint32_t capacity;
    uint32_t first;
    uint32_t fresh;
    uint32_t run_start, run_end; /* The run verified last, not yet copied to the fresh ones. */
    uint32_t reused;             /* Frames verified in this walk. */
    uint32_t poor_walks;         /* In a row. */
    uint32_t index_mask;
    uint16_t *index;       /* From a slot to the footprint that last had it; only a hint. */
    usp_footprint *prints; /* One more than `capacity`: a break that ends the last run. */
};

size_t usp_trail_size(size_t requested);

/* Makes a trail in usp_trail_size bytes of zeroed memory. Async-signal-safe, as is the rest. */
usp_trail *usp_trail_init(void *memory, size_t size);

/* Starts a walk. Returns NULL while stacks have so little in common that a trail only costs. */
usp_trail *usp_trail_begin(usp_trail *trail, uint64_t generation);

void usp_trail_end(usp_trail *trail, size_t frames);

/* Ends a walk that did not use the trail. The same pc halfway up two stacks in a row wakes it. */
void usp_trail_rest(usp_trail *trail, uint64_t middle_pc);

/* Copies the verified run behind the fresh footprints, so that more can follow it. */
void usp_trail_keep_run(usp_trail *trail);

static inline uint16_t *usp_trail_index(const usp_trail *trail, int32_t slot) {
    return &trail->index[((uint32_t)slot >> 4) & trail->index_mask];
}

static inline void usp_trail_add(usp_trail *trail, usp_footprint print) {
    if (USP_UNLIKELY(trail->run_end))
        usp_trail_keep_run(trail);
    uint32_t at = trail->fresh;
    if (USP_UNLIKELY(at == trail->capacity))
        return;
    trail->prints[at] = print;
    trail->fresh = at + 1;
    trail->first = trail->first > at ? trail->first : at + 1;
}

#endif
