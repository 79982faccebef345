/* Replaying frames from the frame cache, and adding those that it lacks. Async-signal-safe. */
#ifndef USP_UNWIND_FAST_REPLAY_H
#define USP_UNWIND_FAST_REPLAY_H

#include "unwind/fast/frame_cache.h"
#include "unwind/fast/position.h"

/* The cached frame with this return address at `sp`, or NULL if there can be none. */
static USP_ALWAYS_INLINE usp_cached_frame *
usp_replay_find(const usp_fast_path *path, usp_trail *trail, uint64_t pc, ptrdiff_t sp) {
    uint16_t *place = usp_trail_index(trail, pc, path->end_address + (uint64_t)sp);
    if (USP_LIKELY(usp_frame_is_for(usp_frame_at(trail, *place), pc) && pc))
        return usp_frame_at(trail, *place);
    return usp_trail_add(trail, path->space, pc, place);
}

/* Where the fp is once the steps up to `frame` have taken the sp from `start` to `sp`. */
static USP_ALWAYS_INLINE ptrdiff_t usp_replay_fp(const usp_cached_frame *frame, ptrdiff_t start,
                                                 ptrdiff_t sp, ptrdiff_t fp_at) {
    ptrdiff_t saved = sp - frame->reach;
    USP_OPAQUE(saved);
    return (size_t)(saved - start) < (size_t)(sp - start) ? saved : fp_at;
}

/* Steps on through frames with sizes while each caller is the next frame or the linked one, in as
 * few instructions as that can be done. Returns the frame that it ends at. */
static USP_ALWAYS_INLINE usp_cached_frame *usp_replay_sizes(const usp_fast_path *path,
                                                            usp_position *at, usp_trail *trail,
                                                            usp_cached_frame *frame,
                                                            usp_cpu_traits cpu) {
    const uint8_t *const end = path->end;
    const usp_pcs pcs = path->pcs;
    size_t count = at->count;
    ptrdiff_t sp = at->sp, start = sp, fp_at = at->fp_at;
    if (USP_UNLIKELY(!sp)) /* Nothing would carry. */
        return frame;
    while (USP_LIKELY(count != pcs.capacity)) {
        size_t cfa = (size_t)sp + (size_t)frame->size;
        /* A carry means a negative size, or a frame that reaches the stack's end. */
        if (USP_UNLIKELY(cfa < (size_t)sp))
            break;
        uint64_t pc = usp_load_return(end + (ptrdiff_t)cfa,
                                      usp_entry_shape(path->cache, usp_frame_entry(frame)), cpu);
        if (USP_LIKELY(usp_frame_is_for(frame + 1, pc))) {
            frame++;
        } else {
            usp_cached_frame *linked = usp_frame_at(trail, frame->link);
            if (USP_UNLIKELY(!usp_frame_is_for(linked, pc)))
                break;
            fp_at = usp_replay_fp(frame, start, (ptrdiff_t)cfa, fp_at);
            start = (ptrdiff_t)cfa;
            frame = linked;
        }
        usp_store_pc(&pcs, count++, pc);
        sp = (ptrdiff_t)cfa;
    }
    USP_OPAQUE(frame); /* Or the loop would keep copies of all that is read after it. */
    at->sp = sp;
    at->fp_at = usp_replay_fp(frame - 1, start, sp, fp_at);
    at->count = count;
    return frame;
}

/* The same through frames that are plain links of the frame-pointer chain. */
static USP_ALWAYS_INLINE usp_cached_frame *usp_replay_chain(const usp_fast_path *path,
                                                            usp_position *at, usp_trail *trail,
                                                            usp_cached_frame *frame,
                                                            usp_cpu_traits cpu) {
    const ptrdiff_t word = (ptrdiff_t)cpu.word;
    if (!at->fp_at || !usp_fast_allows(path, usp_frame_trust(frame)))
        return frame;
    while (frame->size == USP_CHAINED_SIZE && at->count != path->pcs.capacity) {
        ptrdiff_t cfa = usp_cfa_from_fp(path, at, 2 * word, frame->reach, cpu);
        if (USP_UNLIKELY(cfa == at->sp || cfa > 0))
            break;
        uint64_t pc = usp_load_stack(path->end + cfa - word, cpu.word) & cpu.mask;
        usp_cached_frame *caller = frame + 1;
        if (USP_UNLIKELY(!usp_frame_is_for(caller, pc))) {
            caller = usp_frame_at(trail, frame->link);
            if (USP_UNLIKELY(!usp_frame_is_for(caller, pc)))
                break;
        }
        usp_store_pc(&path->pcs, at->count++, pc);
        at->sp = cfa;
        at->fp_at = cfa - 2 * word;
        frame = caller;
    }
    return frame;
}

/* Takes one step of any other kind, and links the caller. Returns that, or NULL. */
static USP_ALWAYS_INLINE usp_cached_frame *usp_replay_step(const usp_fast_path *path,
                                                           usp_position *at, usp_trail *trail,
                                                           usp_cached_frame *frame,
                                                           usp_cpu_traits cpu) {
    at->entry = usp_frame_entry(frame);
    /* Where the cached size will do, this spares a wait for the shape. */
    ptrdiff_t cfa = frame->size > 0 ? at->sp + frame->size : usp_next_cfa(path, at, cpu);
    if (cfa == at->sp || cfa > 0 || at->count == path->pcs.capacity)
        return NULL;
    uint64_t pc = usp_load_return(path->end + cfa, usp_entry_shape(path->cache, at->entry), cpu);
    usp_cached_frame *caller = usp_frame_at(trail, frame->link);
    if (!usp_frame_is_for(caller, pc)) {
        USP_PREFETCH((const void *)usp_first_choice(path->cache, usp_cache_mask(path->cache), pc));
        trail->misses++;
        caller = usp_replay_find(path, trail, pc, cfa);
        if (!caller)
            return NULL;
        if (USP_LIKELY(usp_frame_trust(caller) == usp_frame_trust(frame)))
            frame->link = usp_frame_place(trail, caller);
        else if (path->keeps_to_one_trust)
            return NULL;
    }
    usp_arrive(path, at, cfa, pc, 0);
    return caller;
}

/* From a frame with this return address, steps on while callers are cached. The frame cache must
 * have begun. Returns the frame that it ends at, or NULL if the first one cannot be cached. */
static USP_ALWAYS_INLINE const usp_cached_frame *usp_replay(usp_fast_path *path, usp_trail *trail,
                                                            uint64_t pc, usp_cpu_traits cpu) {
    usp_position at = path->at;
    usp_cached_frame *frame, *next = usp_replay_find(path, trail, pc, at.sp);
    if (!next)
        return NULL;
    size_t stepped_to;
    do {
        stepped_to = at.count;
        frame = usp_replay_sizes(path, &at, trail, next, cpu);
        if (frame->size == USP_CHAINED_SIZE)
            frame = usp_replay_chain(path, &at, trail, frame, cpu);
    } while (frame->size != USP_OUTERMOST_SIZE &&
             (next = usp_replay_step(path, &at, trail, frame, cpu)));
    at.entry = usp_frame_entry(frame);
    /* The frames since the last single step have one trust, and no argument_bytes. */
    at.callee = at.count != stepped_to ? at.entry : at.callee;
    path->at = at;
    return frame;
}

#endif
