/* The frame cache, which the API calls a trail: the frames of a thread's recent backtraces, and who
 * called them.
 *
 * Looking frames up is a chain of dependent loads: slot, frame size, next slot. But a call that is
 * made again at the same depth mostly has the same callers. So frames are kept in the order of the
 * walk, and the next walk to come by only compares the following ones with the stack, with loads
 * that do not wait for each other. Where stacks merge, a link leads on.
 *
 * Order and links are only guesses. What makes a frame right is its address, as in the rule cache.
 * All of this is async-signal-safe. */
#ifndef USP_UNWIND_FAST_FRAME_CACHE_H
#define USP_UNWIND_FAST_FRAME_CACHE_H

#include "space/rule_cache.h"

/* A copy of the rule cache's entry for a return address, with what a step needs of its shape. */
typedef struct usp_cached_frame {
    uint64_t key; /* The whole address, above the shape's index. */
    int16_t size; /* Of the frame, or one of the negative values below. */
    /* How far below the CFA the fp was last saved: by this frame, or by the frames before it that
     * lead here by their sizes. 0 if it was not. Few steps need the fp, so a run of them looks at
     * this only once. In a chained frame: how far below the CFA anything is saved. */
    uint16_t reach;
    uint16_t link; /* The last caller that was not next, of the same trust; at first this frame. */
    uint16_t size_and_trust; /* The entry's size, plus the trust. */
} usp_cached_frame;

/* Only a frame whose next one has the same trust has a size, or is chained. */
enum { USP_SIZE_BY_RULE = -1, USP_CHAINED_SIZE = -2, USP_OUTERMOST_SIZE = -3 };

struct usp_trail {
    usp_cached_frame none; /* At place 0. */
    /* The rule cache's, when the frames were copied; or 0, if they are not to be followed. */
    uint64_t generation;
    uint16_t *index; /* From a pc and an sp to the frame that was made for them. */
    uint32_t index_mask;
    uint32_t misses; /* Callers that had to be looked for, in this walk. */
    usp_cached_frame *last, *limit;
    int16_t last_size; /* What its size becomes if the next one has its trust. */
    uint16_t rest_left;
    uint8_t poor_walks;
    bool needs_review;                      /* It is full, or the last long walk was a poor one. */
    _Alignas(16) usp_cached_frame frames[]; /* The first stays empty. */
};

size_t usp_trail_size(size_t requested);

/* Makes a frame cache in usp_trail_size bytes of zeroed memory. */
usp_trail *usp_trail_init(void *memory, size_t size);

/* Adds the frame for a return address, and notes it in a place of the index. NULL if there is no
 * room, or if the rule is not cached or will not do. */
usp_cached_frame *usp_trail_add(usp_trail *trail, usp_space *space, uint64_t pc, uint16_t *indexed);

static inline uint16_t *usp_trail_index(const usp_trail *trail, uint64_t pc, uint64_t sp) {
    return &trail->index[(pc + sp / 16 * 9) & trail->index_mask];
}

static inline bool usp_trail_is_full(const usp_trail *trail) {
    return trail->last == trail->limit;
}

/* A place counts words from the start, which an address can do without a shift. */
static inline usp_cached_frame *usp_frame_at(usp_trail *trail, size_t place) {
    return (usp_cached_frame *)((uint64_t *)trail + place);
}

static inline uint16_t usp_frame_place(const usp_trail *trail, const usp_cached_frame *frame) {
    return (uint16_t)((const uint64_t *)frame - (const uint64_t *)trail);
}

static inline bool usp_frame_is_for(const usp_cached_frame *frame, uint64_t pc) {
    return frame->key >> (64 - USP_ADDRESS_BITS) == pc;
}

static inline usp_entry usp_frame_entry(const usp_cached_frame *frame) {
    return frame->key << USP_ADDRESS_BITS | usp_entry_size(frame->size_and_trust);
}

static inline usp_trust usp_frame_trust(const usp_cached_frame *frame) {
    return frame->size_and_trust & 7;
}

/* The rare parts of the next two functions. */
bool usp_trail_restart(usp_trail *trail);
void usp_trail_review(usp_trail *trail, size_t frames);

/* Starts a walk. False while stacks have so little in common that a frame cache only costs. */
static inline bool usp_trail_begin(usp_trail *trail, uint64_t generation) {
    bool is_current = trail->generation == generation;
    trail->generation = 0; /* A signal handler may abandon this walk in the middle of a change. */
    atomic_signal_fence(memory_order_seq_cst);
    if (USP_LIKELY(is_current))
        return true;
    if (!trail->rest_left)
        return usp_trail_restart(trail);
    trail->rest_left--;
    return false;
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
