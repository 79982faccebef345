/* The trail: the frames of a thread's recent bulk walks, and who called them.
 *
 * Looking frames up is a chain of dependent loads: slot, frame size, next slot. But a call that is
 * made again at the same depth mostly has the same callers. So each frame leaves a footprint, in
 * the order of the walk, and the next walk to come by only compares the following ones with the
 * stack, with loads that do not wait for each other. Where stacks merge, a link leads on.
 *
 * Order and links are only guesses. What makes a footprint right is its key, as in the cache.
 * All of this is async-signal-safe. */
#ifndef USP_UNWIND_FAST_FRAME_CACHE_H
#define USP_UNWIND_FAST_FRAME_CACHE_H

#include "space/rule_cache.h"

/* A copy of the cache's entry for a return address, with what a step needs of its rule.
 *
 * Footprints are *alike* if they have one trust and keys in one window. Then a pc that matches the
 * second is all that a step from the first has to check. */
typedef struct usp_footprint {
    uint64_t entry;
    int16_t size; /* Of the frame, or one of the negative values below. */
    /* How far below the CFA the fp was last saved: by this frame, or by the footprints before it
     * that lead here by their sizes. 0 if it was not. Few steps need the fp, so a run of them looks
     * at this only once. In a chained frame: how far below the CFA anything is saved. */
    uint16_t reach;
    uint16_t link; /* The last caller that was not next, which is alike too; at first this one. */
    usp_trust trust;
} usp_footprint;

/* Only a footprint whose next one is alike has a size, or is chained. */
enum { USP_SIZE_BY_RULE = -1, USP_CHAINED_SIZE = -2, USP_OUTERMOST_SIZE = -3 };

struct usp_trail {
    usp_footprint none; /* At place 0. No key matches it. */
    /* The cache's, when the footprints were made; or 0, if they are not to be followed. */
    uint64_t generation;
    uint16_t *index; /* From a key and an sp to the footprint that was made for them. */
    uint32_t index_mask;
    usp_footprint *last, *limit;
    uint64_t last_window; /* The first key in the last one's window. */
    int16_t last_size;    /* What its size becomes if the next one is alike. */
    uint16_t rest_left;
    uint8_t poor_walks;
    bool needs_review;                  /* It is full, or the last long walk was a poor one. */
    uint32_t misses;                    /* Callers that had to be looked for, in this walk. */
    _Alignas(8) usp_footprint prints[]; /* The first stays empty. */
};

size_t usp_trail_size(size_t requested);

/* Makes a trail in usp_trail_size bytes of zeroed memory. */
usp_trail *usp_trail_init(void *memory, size_t size);

/* Makes the footprint for a key in the window that starts at `first_key`, and notes it in a place
 * of the index. NULL if the trail is full, or the rule is not cached or will not do. */
usp_footprint *usp_trail_add(usp_trail *trail, const usp_cache *cache, uint64_t key,
                             uint64_t first_key, uint16_t *indexed);

static inline uint16_t *usp_trail_index(const usp_trail *trail, uint64_t key, uint64_t sp) {
    return &trail->index[(key + sp / 16 * 9) & trail->index_mask];
}

static inline bool usp_trail_is_full(const usp_trail *trail) {
    return trail->last == trail->limit;
}

/* A place counts words from the trail's start, which an address can do without a shift. */
static inline usp_footprint *usp_footprint_at(usp_trail *trail, size_t place) {
    return (usp_footprint *)((uint64_t *)trail + place);
}

static inline uint16_t usp_footprint_place(const usp_trail *trail, const usp_footprint *print) {
    return (uint16_t)((const uint64_t *)print - (const uint64_t *)trail);
}

static inline bool usp_footprint_has(const usp_footprint *print, uint64_t key) {
    return usp_entry_has_key(print->entry, key);
}

static inline const usp_cached_rule *usp_footprint_rule(const usp_footprint *print,
                                                        const usp_cache *cache) {
    return usp_cache_rule(cache->pool, usp_cache_place(print->entry));
}

/* The rare parts of the next two functions. */
bool usp_trail_restart(usp_trail *trail);
void usp_trail_review(usp_trail *trail, size_t frames);

/* Starts a walk. False while stacks have so little in common that a trail only costs. */
static inline bool usp_trail_begin(usp_trail *trail, uint64_t generation) {
    bool is_current = trail->generation == generation;
    trail->generation = 0; /* A signal handler may abandon this walk in the middle of a change. */
    atomic_signal_fence(memory_order_seq_cst);
    return USP_LIKELY(is_current) || usp_trail_restart(trail);
}

enum { USP_FEW_MISSES = 8 };

static inline void usp_trail_end(usp_trail *trail, uint64_t generation, size_t frames) {
    atomic_signal_fence(memory_order_seq_cst);
    trail->generation = generation;
    if (USP_UNLIKELY(trail->misses > USP_FEW_MISSES || trail->needs_review))
        usp_trail_review(trail, frames);
    trail->misses = 0;
}

#endif
