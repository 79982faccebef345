#include "unwind/bulk.h"

#include "base/sized.h"
#include "unwind/sprint.h"
#include "unwind/step.h"

static void emit(usp_bulk *walk, uint64_t pc, usp_trust trust, uint8_t flags) {
    usp_bulk_annotate(walk, walk->count, trust, flags);
    usp_store_pc(walk->pcs, usp_pc_size(walk), walk->count++, pc);
}

static usp_query first_frame(const usp_walker *walker, const usp_registers *registers) {
    return (usp_query){registers->value[walker->arch->pc] & walker->space->address_mask,
                       registers->flags & USP_REGISTERS_AFTER_CALL};
}

static USP_ALWAYS_INLINE void emit_first(usp_bulk *walk, usp_query first) {
    walk->count = 0;
    if (!walk->skips_first && walk->capacity)
        emit(walk, first.pc, USP_TRUST_CONTEXT, first.after_call ? USP_FRAME_AFTER_CALL : 0);
}

/* True if the sprint reached the outermost frame, which `stop` then says. */
static bool sprint(usp_bulk *walk, const usp_sprint_start *start, usp_stop *stop) {
    if (!usp_sprint(walk, start))
        return false;
    if (stop)
        *stop = (usp_stop){USP_STOP_COMPLETE, USP_FRAME_AFTER_CALL,
                           .pc = usp_load_pc(walk->pcs, usp_pc_size(walk), walk->count - 1)};
    return true;
}

/* Goes on from a frame that needs the stepper. False if a step missed a dropped register. */
static bool step_on(usp_bulk *walk, bool may_sprint, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    usp_stop_reason reason = USP_STOP_NONE;
    while (!walker->misses_dropped && walk->count < walk->capacity) {
        reason = usp_step(walker);
        if (reason)
            break;
        emit(walk, usp_walker_pc(walker), walker->trust, walker->frame_flags);
        usp_sprint_start start = {usp_walker_query(walker), walker->value, walker->known};
        if (may_sprint && !(walker->frame_flags & USP_FRAME_SP_ESTIMATED) &&
            sprint(walk, &start, stop))
            return true;
    }
    if (stop && !walker->misses_dropped) {
        /* A stack that exactly fills the array was not cut by it. */
        *stop = (usp_stop){USP_STOP_FRAME_LIMIT, walker->frame_flags, .pc = usp_walker_pc(walker)};
        if (reason || (walk->capacity && usp_step(walker)))
            *stop = walker->stop;
    }
    return !walker->misses_dropped;
}

static USP_NOINLINE void finish(usp_bulk *walk, const usp_registers *registers, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    if (!walker->has_dropped)
        usp_walker_set_registers(walker, registers);
    for (bool may_sprint = !(walker->flags & USP_BYPASSES_CACHE); !step_on(walk, may_sprint, stop);
         may_sprint = false) {
        usp_walker_rewind(walker, registers->value[walker->arch->sp]);
        usp_walker_set_registers(walker, registers);
        emit_first(walk, first_frame(walker, registers));
    }
}

size_t usp_bulk_walk(usp_bulk *walk, const usp_registers *registers, usp_stop *stop) {
    const usp_walker *walker = &walk->walker;
    usp_sprint_start start = {first_frame(walker, registers), registers->value, registers->known};
    walk->generation = atomic_load(&walker->space->cache.generation);
    if (walk->trail && !usp_trail_begin(walk->trail, walk->generation))
        walk->trail = NULL;
    emit_first(walk, start.query);
    if ((walker->flags & USP_BYPASSES_CACHE) || !sprint(walk, &start, stop))
        finish(walk, registers, stop);
    if (walk->trail)
        usp_trail_end(walk->trail);
    return walk->count;
}

size_t usp_bulk_refuse(usp_stop *stop) {
    if (stop)
        *stop = usp_stop_without_registers;
    return 0;
}

/* A copy may have left the processor's caches, and each slot waits for the one before. */
static void prefetch_copy(const usp_stack *copy, uint64_t sp) {
    enum { LINE = 64, AHEAD = 2048 };
    if (!usp_stack_holds(copy, sp, 0))
        return;
    for (size_t at = 0, size = usp_clamp(copy->end - sp, AHEAD); at < size; at += LINE)
        USP_PREFETCH(copy->bytes + (sp - copy->start) + at);
}

size_t usp_walk(usp_space *space, const usp_registers *registers, const usp_walk_options *given,
                uint64_t *pcs, size_t capacity, usp_stop *stop) {
    usp_walk_options options;
    usp_sized_read(&options, sizeof options, given);
    usp_bulk walk;
    if (!usp_walker_init(&walk.walker, space, registers, &options))
        return usp_bulk_refuse(stop);
    prefetch_copy(&walk.walker.copy, registers->value[space->arch->sp]);
    usp_bulk_init(&walk, pcs, sizeof *pcs, capacity);
    walk.trusts = options.trusts;
    walk.frame_flags = options.frame_flags;
    walk.trail = options.trail;
    return usp_bulk_walk(&walk, registers, stop);
}
