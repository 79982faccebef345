/* The loops for frames that the frame cache does not have. Each takes a run of one kind of frame.
 * Async-signal-safe. */
#ifndef USP_UNWIND_FAST_RUNS_H
#define USP_UNWIND_FAST_RUNS_H

#include "unwind/fast/position.h"

/* The next slot's address depends on a hint alone. The exact entry, which is further from the
 * processor, only decides a branch that it predicts instead of waiting for. */
static USP_ALWAYS_INLINE void usp_run_by_hints(usp_fast_path *path, uint8_t run,
                                               usp_cpu_traits cpu) {
    /* Copies, since a store of a pc could change any of these for all that the compiler knows. */
    const usp_cache cache = {.returns = path->cache->returns,
                             .shapes = path->cache->shapes,
                             .hints = path->cache->hints,
                             .hint_mask = path->cache->hint_mask};
    const size_t mask = usp_cache_mask(path->cache);
    const usp_pcs pcs = path->pcs;
    const uint8_t *const end = path->end, *sp = end + path->at.sp;
    const usp_shape *shape = usp_entry_shape(&cache, path->at.entry);
    uintptr_t fp_at = (uintptr_t)end + (uintptr_t)path->at.fp_at;
    usp_entry entry = path->at.entry;
    size_t count = path->at.count;
    for (size_t words = usp_entry_size(entry) / cpu.word; count != pcs.capacity; count++) {
        uintptr_t cfa = (uintptr_t)sp + words * cpu.word;
        if (USP_UNLIKELY(cfa > (uintptr_t)end))
            break;
        /* Not by way of the CFA, so that the load does the arithmetic that it has to wait for. */
        USP_OPAQUE(words);
        uint64_t pc = usp_load_return(sp + words * cpu.word, shape, cpu);
        words = atomic_load_explicit(usp_cache_hint_for(&cache, pc), memory_order_relaxed);
        usp_entry next =
            atomic_load_explicit(usp_first_choice(&cache, mask, pc), memory_order_acquire);
        /* One comparison checks both the address and the hint. */
        uint64_t expected = (pc & ~(uint64_t)USP_ENTRY_SIZE) + words * cpu.word;
        if (USP_UNLIKELY((next & USP_ADDRESS_MASK) != expected)) {
            next = atomic_load_explicit(usp_second_choice(&cache, mask, pc), memory_order_acquire);
            if ((next & USP_ADDRESS_MASK) != expected)
                break;
        }
        ptrdiff_t fp_offset = shape->is.fp_offset;
        shape = usp_entry_shape(&cache, next);
        if (USP_UNLIKELY(shape->is.run != run))
            break;
        uintptr_t saved = cfa + (uintptr_t)fp_offset;
        USP_OPAQUE(saved); /* Whether a frame saves the fp is too hard to predict for a branch. */
        fp_at = fp_offset ? saved : fp_at;
        usp_store_pc(&pcs, count, pc);
        sp = (const uint8_t *)cfa;
        entry = next;
    }
    /* The frames of a run have one trust, and no argument_bytes. */
    if (count != path->at.count)
        path->at =
            (usp_position){sp - end, (ptrdiff_t)(fp_at - (uintptr_t)end), entry, entry, count};
}

/* Along the frame-pointer chain the entries only decide branches too. */
static USP_ALWAYS_INLINE void usp_run_by_chain(usp_fast_path *path, uint8_t run,
                                               usp_cpu_traits cpu) {
    const ptrdiff_t word = (ptrdiff_t)cpu.word;
    usp_position at = path->at;
    const usp_shape *shape = usp_entry_shape(path->cache, at.entry);
    while (at.fp_at && at.count != path->pcs.capacity) {
        ptrdiff_t cfa = usp_cfa_from_fp(path, &at, 2 * word, -shape->is.lowest_offset, cpu);
        if (USP_UNLIKELY(cfa == at.sp || cfa > 0))
            break;
        uint64_t pc = usp_load_stack(path->end + cfa - word, cpu.word) & cpu.mask;
        usp_entry next = usp_cache_find_return(path->cache, pc);
        shape = usp_entry_shape(path->cache, next);
        if (shape->is.run != run)
            break;
        usp_store_pc(&path->pcs, at.count, pc);
        at = (usp_position){cfa, cfa - 2 * word, next, at.entry, at.count + 1};
    }
    path->at = at;
}

/* Goes as far as the loop for the frame's kind can, if it has one. */
static USP_ALWAYS_INLINE void usp_run(usp_fast_path *path, usp_cpu_traits cpu) {
    const usp_shape_summary *is = &usp_entry_shape(path->cache, path->at.entry)->is;
    if (is->run & USP_RUN_SIZED)
        usp_run_by_hints(path, is->run, cpu);
    else if (is->run && usp_fast_allows(path, is->trust))
        usp_run_by_chain(path, is->run, cpu);
}

/* After a single step. Walkers share the hints, so one that is right is not written again. */
static USP_ALWAYS_INLINE void usp_leave_hint(const usp_fast_path *path, usp_cpu_traits cpu) {
    _Atomic uint8_t *hint = usp_cache_hint_for(path->cache, usp_fast_pc(path));
    size_t words = usp_entry_size(path->at.entry) / cpu.word;
    if (words - 1 < UINT8_MAX && atomic_load_explicit(hint, memory_order_relaxed) != words)
        atomic_store_explicit(hint, (uint8_t)words, memory_order_relaxed);
}

#endif
