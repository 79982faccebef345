/* The trail: the frames of a thread's last bulk walk, kept so that the next can verify them.
 *
 * Looking frames up is a chain of dependent loads: slot, frame size, next slot. But under a rule
 * of USP_SHAPE_SP, a frame's pc alone fixes where the next slot is. So once a walk is at an old pc
 * and about to read the same slot as before, finding the old pc there too gives the slot after
 * that without a lookup, and so on. These loads are independent, and what they verify is all that
 * the old steps depended on. A step of any other kind ends such a run.
 *
 * All of this is async-signal-safe. */
#ifndef USP_UNWIND_TRAIL_H
#define USP_UNWIND_TRAIL_H

#include "base/compiler.h"

#include <unspool/walk.h>

typedef struct usp_footprint {
    uint64_t key; /* The pc's cache key, which also tells one build of a library from another. */
    /* Where the next footprint's pc was read, as an offset from the stack's end; or 0, which ends
     * the run. */
    ptrdiff_t slot;
} usp_footprint;

enum { USP_TRAIL_INDEX = 512 };

/* After this many long walks in a row that reused little, a trail rests for the second number. */
enum { USP_POOR_WALKS = 4, USP_RESTING_WALKS = 32 };

/* The old walk's footprints lie from `first` up to `end`, innermost first. The walk in progress
 * writes its own from the start of `prints`, and they move in front of the old ones that it kept.
 */
struct usp_trail {
    uint64_t generation; /* The cache's, when the footprints were made. */
    size_t capacity;     /* In frames. */
    size_t reused;       /* Footprints, in this walk. */
    uint32_t poor_walks, rest_left;
    usp_footprint *first, *end;
    usp_footprint *fresh;            /* NULL between walks. */
    usp_footprint *kept, *kept_end;  /* Verified, and not yet copied to the fresh ones; or NULL. */
    uint16_t index[USP_TRAIL_INDEX]; /* From a slot to the footprint that last had it. */
    /* The first and the one at `end` stay empty, which spares the code a test each. */
    usp_footprint prints[];
};

size_t usp_trail_size(size_t requested);

/* Makes a trail in usp_trail_size bytes of zeroed memory. */
usp_trail *usp_trail_init(void *memory, size_t size);

/* Starts a walk. False while stacks have so little in common that a trail only costs. */
static inline bool usp_trail_begin(usp_trail *trail, uint64_t generation) {
    if (trail->rest_left) {
        trail->rest_left--;
        return false;
    }
    /* Fresh footprints at the start are those of a walk that was abandoned. */
    if (USP_UNLIKELY(trail->generation != generation || trail->fresh)) {
        trail->first = trail->end;
        trail->generation = generation;
    }
    trail->fresh = trail->prints + 1;
    trail->kept_end = NULL;
    trail->reused = 0;
    return true;
}

static inline uint16_t *usp_trail_index(usp_trail *trail, ptrdiff_t slot) {
    return &trail->index[((size_t)slot >> 4) % USP_TRAIL_INDEX];
}

/* The old footprint that equals `print`, unless fresh ones up to `fresh` have overwritten it. */
static inline usp_footprint *usp_trail_find(usp_trail *trail, usp_footprint print,
                                            const usp_footprint *fresh) {
    usp_footprint *old = &trail->prints[*usp_trail_index(trail, print.slot)];
    if (USP_LIKELY(old->key != print.key))
        return NULL;
    return old->slot == print.slot && old >= trail->first && old >= fresh ? old : NULL;
}

/* Copies the kept footprints behind the fresh ones, so that more can follow. */
void usp_trail_move_kept(usp_trail *trail);

/* Keeps the old footprints from `joined` to `last`. They follow any that are already kept. */
static inline void usp_trail_keep(usp_trail *trail, usp_footprint *joined, usp_footprint *last) {
    if (!trail->kept_end)
        trail->kept = joined;
    trail->first = trail->kept_end = last + 1;
    trail->reused += (size_t)(last - joined);
}

/* Adds the footprint of a frame from which no run goes on. */
static inline void usp_trail_add_last(usp_trail *trail, uint64_t key) {
    if (trail->kept_end)
        usp_trail_move_kept(trail);
    *trail->fresh++ = (usp_footprint){key, 0};
}

static inline void usp_trail_end_run(usp_trail *trail) {
    (trail->kept_end ? trail->kept_end : trail->fresh)[-1].slot = 0;
}

static inline void usp_trail_end(usp_trail *trail) {
    enum { SHORT_WALK = 16 };
    bool is_poor = (size_t)(trail->fresh - trail->prints) > SHORT_WALK + 3 * trail->reused;
    trail->poor_walks = is_poor ? trail->poor_walks + 1 : 0;
    if (USP_UNLIKELY(trail->poor_walks == USP_POOR_WALKS)) {
        trail->poor_walks -= 2; /* One walk to lay a new trail, and one to try it. */
        trail->rest_left = USP_RESTING_WALKS;
    }
    usp_footprint *first = trail->kept_end ? trail->kept : trail->end;
    size_t place = (size_t)(first - trail->prints);
    for (const usp_footprint *fresh = trail->fresh; --fresh != trail->prints;) {
        usp_footprint print = *fresh;
        trail->prints[--place] = print;
        *usp_trail_index(trail, print.slot) = (uint16_t)place;
    }
    trail->first = trail->prints + place;
    trail->fresh = NULL;
}

#endif
