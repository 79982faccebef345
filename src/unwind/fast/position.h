/* What the fast path's loops share: a stack that is read in place, and a frame on it of which only
 * the sp and fp are tracked. All of this is async-signal-safe. */
#ifndef USP_UNWIND_FAST_POSITION_H
#define USP_UNWIND_FAST_POSITION_H

#include "unwind/fast/fill.h"
#include "unwind/walker.h"

/* What differs between CPUs. All but the mask are constants, so that each gets loops of its own. */
typedef struct usp_cpu_traits {
    unsigned word;
    bool has_link;
    uint64_t mask;
} usp_cpu_traits;

/* An array of pcs. */
typedef struct usp_pcs {
    void *values;
    size_t capacity;
    bool is_narrow; /* They are this host's pointers, and those have 32 bits. */
} usp_pcs;

static inline usp_pcs usp_pcs_of(void *values, size_t size, size_t capacity) {
    return (usp_pcs){values, capacity, size == 4};
}

/* Places are offsets from the end of the stack's bytes. */
typedef struct usp_position {
    ptrdiff_t sp;
    ptrdiff_t fp_at; /* Of the fp's value, at first in the registers; 0 if it is not known. */
    usp_entry entry;
    usp_entry callee; /* The entry that led here, for its trust and argument_bytes; or 0. */
    size_t count;     /* Of the pcs stored, up to this frame's. */
} usp_position;

typedef struct usp_fast_path {
    usp_space *space;
    const usp_cache *cache; /* The space's. */
    const uint8_t *end;     /* Of the stack's bytes. */
    uint64_t end_address;
    usp_pcs pcs;
    bool may_follow_chain;   /* Where no table says that there is one. */
    bool keeps_to_one_trust; /* In each loop, so that its frames can be given theirs afterwards. */
    usp_position at;
} usp_fast_path;

/* Sets the stack and the place there. `fp` may be NULL, and must outlive the path. False if the
 * stack cannot be read in place at `sp`. */
static USP_ALWAYS_INLINE bool usp_fast_enter(usp_fast_path *path, const usp_stack *stack,
                                             uint64_t sp, const uint64_t *fp) {
    if (!stack->bytes || !usp_stack_holds(stack, sp, 0))
        return false;
    path->end = stack->bytes + (stack->end - stack->start);
    path->end_address = stack->end;
    path->at.sp = (ptrdiff_t)(sp - stack->end);
    path->at.fp_at = fp ? (ptrdiff_t)((uintptr_t)fp - (uintptr_t)path->end) : 0;
    return true;
}

static USP_ALWAYS_INLINE void usp_store_pc(const usp_pcs *pcs, size_t index, uint64_t pc) {
    if (sizeof(void *) == 4 && pcs->is_narrow)
        ((usp_unaligned32 *)pcs->values)[index] = (uint32_t)pc;
    else
        ((usp_unaligned64 *)pcs->values)[index] = pc;
}

static USP_ALWAYS_INLINE uint64_t usp_load_pc(const usp_pcs *pcs, size_t index) {
    return sizeof(void *) == 4 && pcs->is_narrow ? ((const usp_unaligned32 *)pcs->values)[index]
                                                 : ((const usp_unaligned64 *)pcs->values)[index];
}

static USP_ALWAYS_INLINE uint64_t usp_load_return(const uint8_t *cfa, const usp_shape *shape,
                                                  usp_cpu_traits cpu) {
    ptrdiff_t offset = cpu.has_link ? shape->is.return_offset : -(ptrdiff_t)cpu.word;
    return usp_load_stack(cfa + offset, cpu.word) & cpu.mask;
}

static USP_ALWAYS_INLINE uint64_t usp_load_fp(const usp_fast_path *path, const usp_position *at,
                                              unsigned word) {
    return usp_load_stack((const uint8_t *)((uintptr_t)path->end + (uintptr_t)at->fp_at), word);
}

static inline bool usp_fast_allows(const usp_fast_path *path, usp_trust trust) {
    return trust != USP_TRUST_FRAME_POINTER || path->may_follow_chain;
}

/* A CFA at an offset from the known fp, for a frame of at least `least` bytes. It is the sp if that
 * frame would lie below the sp or be too large. */
static USP_ALWAYS_INLINE ptrdiff_t usp_cfa_from_fp(const usp_fast_path *path,
                                                   const usp_position *at, int64_t offset,
                                                   int64_t least, usp_cpu_traits cpu) {
    uint64_t cfa = usp_load_fp(path, at, cpu.word) + ((uint64_t)offset - path->end_address);
    uint64_t size = cfa - (uint64_t)at->sp;
    return USP_UNLIKELY(size > INT32_MAX || (int64_t)size < least) ? at->sp : (ptrdiff_t)cfa;
}

/* The frame's CFA, which is above 0 if it is outside the stack. It is the sp if the rule takes
 * more than the sp and fp. */
static USP_ALWAYS_INLINE ptrdiff_t usp_next_cfa(const usp_fast_path *path, const usp_position *at,
                                                usp_cpu_traits cpu) {
    const usp_shape *shape = usp_entry_shape(path->cache, at->entry);
    ptrdiff_t size = (ptrdiff_t)usp_entry_size(at->entry);
    if (USP_LIKELY(shape->is.run & USP_RUN_SIZED)) /* A branch spares the wait for the shape. */
        return at->sp + size;
    if (shape->is.kind == USP_SHAPE_SP)
        return at->sp + size + shape->rule.cfa.offset;
    if (shape->is.kind != USP_SHAPE_FP || !at->fp_at || !usp_fast_allows(path, shape->is.trust))
        return at->sp;
    return usp_cfa_from_fp(path, at, shape->rule.cfa.offset, -(int64_t)shape->is.lowest_offset,
                           cpu);
}

/* Stores the pc of a caller that has passed all checks, and moves there. */
static USP_ALWAYS_INLINE void usp_arrive(const usp_fast_path *path, usp_position *at, ptrdiff_t cfa,
                                         uint64_t pc, usp_entry entry) {
    ptrdiff_t fp_offset = usp_entry_shape(path->cache, at->entry)->is.fp_offset,
              saved = cfa + fp_offset;
    USP_OPAQUE(saved); /* Whether a frame saves the fp is too hard to predict for a branch. */
    usp_store_pc(&path->pcs, at->count, pc);
    *at = (usp_position){cfa, fp_offset ? saved : at->fp_at, entry, at->entry, at->count + 1};
}

static USP_ALWAYS_INLINE usp_entry usp_fast_find(usp_space *space, usp_query query) {
    usp_entry entry = usp_cache_find(&space->cache, query);
    return USP_LIKELY(entry) ? entry : usp_fill_cache(space, query);
}

/* One step under the same conditions as usp_step_cached, to a CFA from usp_next_cfa. */
static USP_ALWAYS_INLINE bool usp_fast_step(const usp_fast_path *path, usp_position *at,
                                            ptrdiff_t cfa, usp_cpu_traits cpu) {
    if (USP_UNLIKELY(cfa == at->sp || cfa > 0 || at->count == path->pcs.capacity))
        return false;
    uint64_t pc = usp_load_return(path->end + cfa, usp_entry_shape(path->cache, at->entry), cpu);
    usp_entry next = usp_fast_find(path->space, (usp_query){pc, true});
    if (USP_LIKELY(next))
        usp_arrive(path, at, cfa, pc, next);
    return next;
}

/* Of the frame that a step has led to. */
static USP_ALWAYS_INLINE uint64_t usp_fast_pc(const usp_fast_path *path) {
    return usp_load_pc(&path->pcs, path->at.count - 1);
}

static USP_ALWAYS_INLINE bool usp_fast_is_outermost(const usp_fast_path *path) {
    return usp_entry_shape(path->cache, path->at.entry)->is.kind == USP_SHAPE_OUTERMOST;
}

/* Puts the walker where the path has led, after at least one step. */
void usp_fast_settle(const usp_fast_path *path, usp_walker *walker);

#endif
