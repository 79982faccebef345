/* What the tuned loops of a bulk walk share: a stack that is read in place, and a frame on it of
 * which only the sp and fp are tracked. All of this is async-signal-safe. */
#ifndef USP_UNWIND_FAST_STATE_H
#define USP_UNWIND_FAST_STATE_H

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
    const usp_cached_rule *rule;
    const usp_cached_rule *callee; /* The rule that led here, for its trust and argument_bytes. */
    size_t count;                  /* Of the pcs stored, up to this frame's. */
} usp_position;

typedef struct usp_course {
    const usp_space *space;
    const uint8_t *end; /* Of the stack's bytes. */
    uint64_t end_address;
    usp_key_window window;
    usp_pcs pcs;
    bool may_guess_by_fp;
    bool keeps_to_one_trust; /* In each loop, so that its frames can be given theirs afterwards. */
    usp_position at;
} usp_course;

/* Sets a course's stack and its place there. `fp` may be NULL, and must outlive the course. False
 * if the stack cannot be read in place at `sp`. */
static USP_ALWAYS_INLINE bool usp_course_enter(usp_course *course, const usp_stack *stack,
                                               uint64_t sp, const uint64_t *fp) {
    if (!stack->bytes || !usp_stack_holds(stack, sp, 0))
        return false;
    course->end = stack->bytes + (stack->end - stack->start);
    course->end_address = stack->end;
    course->at.sp = (ptrdiff_t)(sp - stack->end);
    course->at.fp_at = fp ? (ptrdiff_t)((uintptr_t)fp - (uintptr_t)course->end) : 0;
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

static USP_ALWAYS_INLINE uint64_t usp_load_return(const uint8_t *cfa, const usp_cached_rule *rule,
                                                  usp_cpu_traits cpu) {
    ptrdiff_t offset = cpu.has_link ? rule->is.return_offset : -(ptrdiff_t)cpu.word;
    return usp_load_stack(cfa + offset, cpu.word) & cpu.mask;
}

static USP_ALWAYS_INLINE uint64_t usp_load_fp(const usp_course *course, const usp_position *at,
                                              unsigned word) {
    return usp_load_stack((const uint8_t *)((uintptr_t)course->end + (uintptr_t)at->fp_at), word);
}

static inline bool usp_course_allows(const usp_course *course, usp_trust trust) {
    return trust != USP_TRUST_FRAME_POINTER || course->may_guess_by_fp;
}

/* A CFA at an offset from the known fp, for a frame of at least `least` bytes. It is the sp if that
 * frame would not lie inside the stack. */
static USP_ALWAYS_INLINE ptrdiff_t usp_cfa_from_fp(const usp_course *course, const usp_position *at,
                                                   int64_t offset, int64_t least,
                                                   usp_cpu_traits cpu) {
    uint64_t cfa = usp_load_fp(course, at, cpu.word) + ((uint64_t)offset - course->end_address);
    uint64_t size = cfa - (uint64_t)at->sp;
    if (USP_UNLIKELY(size > (uint64_t)-at->sp || (int64_t)size < least))
        return at->sp;
    return (ptrdiff_t)cfa;
}

/* The frame's CFA by its rule. It is the sp if that is outside the stack, or takes more than the
 * sp and fp. */
static USP_ALWAYS_INLINE ptrdiff_t usp_next_cfa(const usp_course *course, const usp_position *at,
                                                usp_cpu_traits cpu) {
    const usp_cached_rule *rule = at->rule;
    int64_t offset = rule->rule.cfa.offset;
    if (rule->is.shape == USP_SHAPE_SP)
        return offset <= -at->sp ? at->sp + (ptrdiff_t)offset : at->sp;
    if (rule->is.shape != USP_SHAPE_FP || !at->fp_at || !usp_course_allows(course, rule->is.trust))
        return at->sp;
    return usp_cfa_from_fp(course, at, offset, -(int64_t)rule->is.lowest_offset, cpu);
}

/* Stores the pc of a caller that has passed all checks, and moves there. */
static USP_ALWAYS_INLINE void usp_arrive(const usp_course *course, usp_position *at, ptrdiff_t cfa,
                                         uint64_t pc, const usp_cached_rule *rule) {
    ptrdiff_t fp_offset = at->rule->is.fp_offset, saved = cfa + fp_offset;
    USP_OPAQUE(saved); /* Whether a frame saves the fp is too hard to predict for a branch. */
    usp_store_pc(&course->pcs, at->count, pc);
    *at = (usp_position){cfa, fp_offset ? saved : at->fp_at, rule, at->rule, at->count + 1};
}

/* Of the frame that a step has led to. */
static USP_ALWAYS_INLINE uint64_t usp_course_pc(const usp_course *course) {
    return usp_load_pc(&course->pcs, course->at.count - 1);
}

/* Puts the walker where the course has led, after at least one step. */
static USP_ALWAYS_INLINE void usp_course_settle(const usp_course *course, usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    const usp_position *at = &course->at;
    walker->has_dropped = true;
    walker->registers.known = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (at->fp_at) {
        walker->registers.value[arch->fp] = usp_load_fp(course, at, arch->word_size);
        walker->registers.known |= USP_BIT(arch->fp);
    }
    walker->registers.value[arch->pc] = usp_course_pc(course);
    walker->registers.value[arch->sp] = course->end_address + (uint64_t)at->sp;
    walker->trust = at->callee->is.trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = at->callee->rule.argument_bytes;
    walker->unanchored = 0;
    walker->cached = at->rule;
}

#endif
