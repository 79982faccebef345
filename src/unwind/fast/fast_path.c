#include "unwind/fast/fast_path.h"

#include "unwind/fast/open_stack.h"
#include "unwind/fast/replay.h"
#include "unwind/fast/runs.h"

_Atomic uint64_t usp_known_frames[USP_KNOWN_FRAMES];

void usp_fast_settle(const usp_fast_path *path, usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    const usp_position *at = &path->at;
    const usp_shape *callee = usp_entry_shape(path->cache, at->callee);
    walker->has_dropped = true;
    walker->registers.known = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (at->fp_at) {
        walker->registers.value[arch->fp] = usp_load_fp(path, at, arch->word_size);
        walker->registers.known |= USP_BIT(arch->fp);
    }
    walker->registers.value[arch->pc] = usp_fast_pc(path);
    walker->registers.value[arch->sp] = path->end_address + (uint64_t)at->sp;
    walker->trust = callee->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = callee->rule.argument_bytes;
    walker->unanchored = walker->return_kind = 0;
    walker->cached = at->entry;
}

static USP_ALWAYS_INLINE void annotate(const usp_backtrace_state *walk, size_t first, size_t end,
                                       usp_trust trust) {
    if (USP_UNLIKELY(walk->trusts || walk->frame_flags))
        for (size_t i = first; i < end; i++)
            usp_annotate_frame(walk, i, trust, USP_FRAME_AFTER_CALL);
}

static USP_ALWAYS_INLINE void run(usp_fast_path *path, const usp_backtrace_state *walk,
                                  usp_trail *trail, usp_cpu_traits cpu) {
    for (usp_query query = usp_walker_query(&walk->walker);;
         query = (usp_query){usp_fast_pc(path), true}) {
        size_t first = path->at.count;
        usp_trust trust = usp_entry_shape(path->cache, path->at.entry)->is.trust;
        bool is_replayed = trail && query.after_call && usp_replay(path, trail, query.pc, cpu);
        /* A run would pass the next frame that the frame cache has. */
        bool runs = !trail || (!is_replayed && usp_trail_is_full(trail));
        if (runs)
            usp_run(path, cpu);
        bool has_stepped = usp_fast_step(path, &path->at, usp_next_cfa(path, &path->at, cpu), cpu);
        annotate(walk, first, path->at.count, trust);
        if (!has_stepped)
            return;
        if (runs)
            usp_leave_hint(path, cpu);
    }
}

USP_HOT bool usp_take_fast_path(usp_backtrace_state *walk) {
    usp_walker *walker = &walk->walker;
    usp_space *space = walker->space;
    const usp_arch *arch = space->arch;
    uint64_t generation = atomic_load(&space->cache.generation);
    walker->cached = usp_fast_find(space, usp_walker_query(walker));
    usp_fast_path path = {.space = space,
                          .cache = &space->cache,
                          .pcs = walk->pcs,
                          .may_follow_chain = !(walker->flags & USP_WALK_NO_FRAME_POINTERS),
                          .keeps_to_one_trust = walk->trusts,
                          .at = {.entry = walker->cached, .count = walk->count}};
    if (!walker->cached || (walker->frame_flags & USP_FRAME_SP_ESTIMATED) ||
        usp_walker_may_wrap(walker) ||
        !usp_fast_enter(&path, &walker->stack, usp_walker_sp(walker),
                        usp_walker_knows(walker, arch->fp) ? &walker->registers.value[arch->fp]
                                                           : NULL))
        return false;

    usp_trail *trail = walk->trail && usp_trail_begin(walk->trail, generation) ? walk->trail : NULL;
    if (arch->word_size == 8 && !usp_has_link(arch))
        run(&path, walk, trail, (usp_cpu_traits){8, false, UINT64_MAX});
    else if (arch->word_size == 8)
        run(&path, walk, trail, (usp_cpu_traits){8, true, space->address_mask});
    else
        run(&path, walk, trail, (usp_cpu_traits){4, true, space->address_mask});
    if (trail)
        usp_trail_end(trail, generation, path.at.count - walk->count);
    if (!path.at.callee)
        return false;
    walk->count = path.at.count;
    if (usp_fast_is_outermost(&path))
        return true;
    usp_fast_settle(&path, walker);
    return false;
}
