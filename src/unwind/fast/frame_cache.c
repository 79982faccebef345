#include "unwind/fast/frame_cache.h"

#include "base/alloc.h"
#include "base/error.h"
#include "unwind/fast/position.h"

#include <string.h>

enum { DEFAULT_BYTES = 16384, LEAST_BYTES = 2048, MOST_BYTES = 1 << 19 };

size_t usp_trail_size(size_t requested) {
    size_t size = requested ? requested : DEFAULT_BYTES;
    return usp_clamp(usp_max(size, LEAST_BYTES), MOST_BYTES) & ~(size_t)63;
}

usp_trail *usp_trail_init(void *memory, size_t size) {
    usp_trail *trail = memory;
    size_t index_size = (size_t)USP_BIT(usp_highest_bit(size / 8));
    trail->index = (uint16_t *)((uint8_t *)memory + size - index_size);
    trail->index_mask = (uint32_t)(index_size / sizeof *trail->index - 1);
    trail->last = trail->frames;
    trail->limit =
        trail->frames + (size - index_size - sizeof *trail) / sizeof(usp_cached_frame) - 1;
    return trail;
}

usp_status usp_trail_create(size_t bytes, usp_trail **trail, usp_error *error) {
    size_t size = usp_trail_size(bytes);
    void *memory = usp_alloc(size, 1);
    *trail = memory ? usp_trail_init(memory, size) : NULL;
    return memory ? USP_OK : usp_fail_no_memory(error);
}

void usp_trail_destroy(usp_trail *trail) {
    usp_free(trail);
}

static int32_t size_for(const usp_shape *shape, usp_entry entry) {
    int64_t size = shape->rule.cfa.offset + (int64_t)usp_entry_size(entry);
    if (shape->is.kind == USP_SHAPE_SP && size <= INT16_MAX)
        return (int32_t)size;
    if (shape->is.run & USP_RUN_CHAINED)
        return USP_CHAINED_SIZE;
    return shape->is.kind == USP_SHAPE_OUTERMOST ? USP_OUTERMOST_SIZE : USP_SIZE_BY_RULE;
}

USP_HOT usp_cached_frame *usp_trail_add(usp_trail *trail, usp_space *space, uint64_t pc,
                                        uint16_t *indexed) {
    if (usp_trail_is_full(trail)) {
        trail->needs_review = true;
        return NULL;
    }
    usp_entry entry = usp_fast_find(space, (usp_query){pc, true});
    const usp_shape *shape = usp_entry_shape(&space->cache, entry);
    if (!entry || shape->rule.argument_bytes) /* A step from the caller may need those. */
        return NULL;

    usp_cached_frame *last = trail->last++, *frame = trail->last;
    int32_t size = size_for(shape, entry), reach = -shape->is.fp_offset;
    if (usp_frame_trust(last) == shape->is.trust)
        last->size = trail->last_size;
    if (size == USP_CHAINED_SIZE)
        reach = -shape->is.lowest_offset;
    else if (!reach && size > 0 && last->size > 0 && last->reach)
        reach = last->reach + size;
    if (reach > UINT16_MAX) {
        size = USP_SIZE_BY_RULE;
        reach = 0;
    }
    *indexed = usp_frame_place(trail, frame);
    *frame = (usp_cached_frame){
        .key = pc << (64 - USP_ADDRESS_BITS) | usp_entry_shape_index(entry),
        .size = size == USP_OUTERMOST_SIZE ? USP_OUTERMOST_SIZE : USP_SIZE_BY_RULE,
        .reach = (uint16_t)reach,
        .link = *indexed,
        .size_and_trust = (uint16_t)(usp_entry_size(entry) | shape->is.trust)};
    trail->last_size = (int16_t)size;
    return frame;
}

bool usp_trail_restart(usp_trail *trail) {
    if (trail->last != trail->frames)
        memset(trail->index, 0, (trail->index_mask + 1) * sizeof *trail->index);
    trail->last = trail->frames;
    trail->misses = 0;
    return true;
}

static void note_poor_walk(usp_trail *trail) {
    enum { TRIES = 4, MOST_DOUBLINGS = 5, SHORTEST_REST = 16 };
    /* After each rest, one walk fills the cache and one tries it. */
    if (++trail->poor_walks < TRIES || trail->poor_walks % 2)
        return;
    unsigned doublings = (unsigned)(trail->poor_walks - TRIES) / 2;
    trail->rest_left = (uint16_t)(SHORTEST_REST << doublings);
    if (doublings == MOST_DOUBLINGS)
        trail->poor_walks -= 2;
}

void usp_trail_review(usp_trail *trail, size_t frames) {
    size_t room = (size_t)(trail->limit - trail->frames);
    if (trail->misses > USP_FEW_MISSES + usp_clamp(frames, room) / 2)
        note_poor_walk(trail);
    else if (frames > (size_t)2 * USP_FEW_MISSES) /* A shorter one could not have been poor. */
        trail->poor_walks = 0;
    trail->needs_review = trail->poor_walks;
    if (trail->rest_left || usp_trail_is_full(trail))
        trail->generation = 0;
}
