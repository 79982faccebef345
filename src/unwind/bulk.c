#include "unwind/bulk.h"

#include "base/sized.h"
#include "unwind/sprint.h"
#include "unwind/step.h"

static void emit(usp_bulk *walk) {
    const usp_walker *walker = &walk->walker;
    usp_bulk_annotate(walk, walk->count, walker->trust, walker->frame_flags);
    usp_store_pc(walk->pcs, walk->is_narrow, walk->count++, usp_walker_pc(walker));
}

/* False if a step needed a register that sprinting had dropped. */
static bool fill(usp_bulk *walk, bool skips_first, bool may_sprint, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    walk->count = 0;
    if (!skips_first && walk->capacity)
        emit(walk);
    usp_stop_reason reason = USP_STOP_NONE;
    while (!reason && walk->count < walk->capacity) {
        if (may_sprint)
            usp_sprint(walk);
        if (walk->count == walk->capacity)
            break;
        reason = usp_step(walker);
        if (walker->misses_dropped)
            return false;
        if (!reason)
            emit(walk);
    }
    if (!stop)
        return true;
    /* A stack that exactly fills the array was not cut by it. */
    *stop = (usp_stop){USP_STOP_FRAME_LIMIT, walker->frame_flags, .pc = usp_walker_pc(walker)};
    if (reason || (walk->capacity && usp_step(walker)))
        *stop = walker->stop;
    return !walker->misses_dropped;
}

/* Counted from the outer end, and coarsely, so that it stays put as the inner end changes. */
static uint64_t middle_pc(const usp_bulk *walk) {
    size_t half = walk->count / 2, index = walk->count - 1 - (half < 8 ? half : half & ~(size_t)3);
    unsigned size = walk->is_narrow ? 4 : 8;
    return usp_load_word((const uint8_t *)walk->pcs + index * size, size);
}

size_t usp_walk_bulk(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, const usp_bulk_output *output,
                     usp_stop *stop) {
    usp_bulk walk;
    if (!space || !usp_walker_init(&walk.walker, space, registers, options)) {
        if (stop)
            *stop = usp_stop_without_registers;
        return 0;
    }
    walk.pcs = output->pcs;
    walk.capacity = output->capacity;
    walk.is_narrow = output->as_pointers && sizeof(void *) == 4;
    walk.trusts = options->trusts;
    walk.frame_flags = options->frame_flags;
    walk.trail = options->trail
                     ? usp_trail_begin(options->trail, atomic_load(&space->cache.generation))
                     : NULL;
    bool is_done = fill(&walk, output->skips_first, true, stop);
    if (walk.trail)
        usp_trail_end(walk.trail, walk.count);
    else if (options->trail && walk.count)
        usp_trail_rest(options->trail, middle_pc(&walk));
    if (!is_done) {
        usp_walker_init(&walk.walker, space, registers, options);
        fill(&walk, output->skips_first, false, stop);
    }
    return walk.count;
}

size_t usp_walk(usp_space *space, const usp_registers *registers, const usp_walk_options *given,
                uint64_t *pcs, size_t capacity, usp_stop *stop) {
    usp_walk_options options;
    usp_sized_read(&options, sizeof options, given);
    usp_bulk_output output = {.pcs = pcs, .capacity = capacity};
    return usp_walk_bulk(space, registers, &options, &output, stop);
}
