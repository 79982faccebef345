#include "unwind/trail.h"

#include "base/alloc.h"
#include "base/error.h"

enum { DEFAULT_BYTES = 16384, LEAST_BYTES = 1024, MOST_BYTES = 1 << 20 };

/* After this many walks that reused little, the trail rests until the count reaches the second. */
enum { POOR_WALKS_TRIED = 6, POOR_WALKS_SKIPPED = 1024 };

size_t usp_trail_size(size_t requested) {
    size_t size = requested ? requested : DEFAULT_BYTES;
    return usp_clamp(usp_max(size, LEAST_BYTES), MOST_BYTES) & ~(size_t)63;
}

usp_trail *usp_trail_init(void *memory, size_t size) {
    size_t head = (size_t)usp_align_up(sizeof(usp_trail), 64);
    size_t index_bytes = (size_t)USP_BIT(usp_highest_bit(size / 8));
    usp_trail *trail = memory;
    trail->index = (uint16_t *)((uint8_t *)memory + head);
    trail->index_mask = (uint32_t)(index_bytes / sizeof(uint16_t) - 1);
    trail->prints = (usp_footprint *)((uint8_t *)memory + head + index_bytes);
    trail->capacity = (uint32_t)((size - head - index_bytes) / sizeof(usp_footprint) - 1);
    trail->prints[trail->capacity].key = USP_TRAIL_BREAK;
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

usp_trail *usp_trail_begin(usp_trail *trail, uint64_t generation) {
    if (trail->poor_walks >= POOR_WALKS_TRIED)
        return NULL;
    /* Fresh footprints at the start are those of a walk that was abandoned. */
    if (trail->generation != generation || trail->fresh)
        trail->first = trail->capacity;
    trail->generation = generation;
    trail->fresh = trail->run_end = trail->reused = 0;
    return trail;
}

void usp_trail_rest(usp_trail *trail, uint64_t middle_pc) {
    bool is_repeated = middle_pc == trail->middle_pc;
    trail->middle_pc = middle_pc;
    trail->poor_walks =
        is_repeated ? POOR_WALKS_TRIED - 2 : (trail->poor_walks + 1) % POOR_WALKS_SKIPPED;
}

void usp_trail_keep_run(usp_trail *trail) {
    uint32_t length = trail->run_end - trail->run_start;
    memmove(trail->prints + trail->fresh, trail->prints + trail->run_start,
            length * sizeof *trail->prints);
    trail->fresh += length;
    trail->first = trail->run_end;
    trail->run_end = 0;
}

void usp_trail_end(usp_trail *trail, size_t frames) {
    uint32_t end = trail->run_end ? trail->run_start : trail->capacity;
    trail->first = end - trail->fresh;
    for (uint32_t i = trail->fresh; i-- > 0;) {
        usp_footprint print = trail->prints[i];
        if (print.to_fp_saver)
            print.to_fp_saver = (uint16_t)(trail->prints[end].to_fp_saver + 1);
        trail->prints[--end] = print;
        *usp_trail_index(trail, print.slot) = (uint16_t)end;
    }
    trail->fresh = 0;
    trail->poor_walks = 3 * (size_t)trail->reused < frames ? trail->poor_walks + 1 : 0;
}
