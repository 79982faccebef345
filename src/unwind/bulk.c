#include "unwind/bulk.h"

#include "base/sized.h"
#include "unwind/step.h"
#include "unwind/trail.h"

typedef struct {
    usp_walker walker;
    void *pcs;
    size_t count;
    size_t capacity;
    bool is_narrow;
    usp_trust *trusts;
    uint8_t *frame_flags;
    usp_trail *trail;
} bulk;

/* A sprint's whole state. It tracks where the fp is rather than its value, which few steps need. */
typedef struct {
    const uint8_t *sp;    /* In our copy or view of the stack. */
    const uint8_t *fp_at; /* NULL if the fp is not known. */
    uint64_t pc;
    const usp_cached_rule *rule;
    const usp_cached_rule *previous; /* The rule that led here; NULL before the first step. */
    size_t count;
} position;

static USP_ALWAYS_INLINE void store_pc(void *pcs, bool is_narrow, size_t index, uint64_t pc) {
    if (sizeof(void *) == 4 && is_narrow)
        ((usp_unaligned32 *)pcs)[index] = (uint32_t)pc;
    else
        ((usp_unaligned64 *)pcs)[index] = pc;
}

static void annotate(const bulk *walk, size_t index, usp_trust trust, uint8_t flags) {
    if (walk->trusts)
        walk->trusts[index] = trust;
    if (walk->frame_flags)
        walk->frame_flags[index] = flags & USP_FRAME_AFTER_CALL;
}

static const usp_cached_rule *rule_of(const bulk *walk, const usp_footprint *print) {
    return (const usp_cached_rule *)(walk->walker.space->cache.pool + print->rule);
}

/* The walk is at the frame of footprint `start`. Moves on while the old frames are still there. */
static USP_ALWAYS_INLINE void follow_trail(bulk *walk, position *at, uint32_t start,
                                           const uint8_t *stack_end, unsigned word, uint64_t mask) {
    usp_trail *trail = walk->trail;
    const usp_footprint *joined = &trail->prints[start], *print = joined + 1;
    const uint64_t delta = walk->walker.window.delta;
    const bool is_narrow = walk->is_narrow;
    void *pcs = walk->pcs;
    size_t count = at->count;
    for (size_t capacity = walk->capacity; count < capacity; print++) {
        uint64_t pc = usp_load_stack(stack_end + print->slot, word) & mask;
        if (pc + delta != print->key || (int64_t)print->key < 0)
            break;
        store_pc(pcs, is_narrow, count++, pc);
    }
    const usp_footprint *last = print - 1;
    trail->run_start = start;
    trail->run_end = (uint32_t)(print - trail->prints);
    trail->reused += (uint32_t)(print - joined);
    if (last == joined)
        return;
    if (walk->trusts || walk->frame_flags)
        for (print = joined; print < last; print++)
            annotate(walk, at->count++, rule_of(walk, print)->trust, USP_FRAME_AFTER_CALL);

    at->count = count;
    at->pc = last->key - delta;
    at->rule = rule_of(walk, last);
    at->previous = rule_of(walk, last - 1);
    at->sp = stack_end + last->slot - at->previous->return_offset;
    for (print = last; print > joined && at->rule->shape != USP_SHAPE_OUTERMOST; print--) {
        const usp_cached_rule *rule = rule_of(walk, print - 1);
        if (rule->fp_offset) {
            at->fp_at = stack_end + print->slot - rule->return_offset + rule->fp_offset;
            break;
        }
    }
}

/* Notes the frame that the walk has just reached, or joins the old walk there. */
static USP_ALWAYS_INLINE void visit(bulk *walk, position *at, usp_footprint print, bool starts_run,
                                    const uint8_t *stack_end, unsigned word, uint64_t mask) {
    usp_trail *trail = walk->trail;
    uint32_t old = *usp_trail_index(trail, print.slot);
    usp_footprint *match = &trail->prints[old];
    if (match->key != print.key || match->slot != print.slot || old < trail->first ||
        old < trail->run_end) {
        usp_trail_add(trail, print, starts_run);
        return;
    }
    if (trail->run_end)
        usp_trail_keep_run(trail);
    if (starts_run && trail->fresh)
        usp_trail_break_at(match);
    follow_trail(walk, at, old, stack_end, word, mask);
}

static void settle(bulk *walk, const position *at, unsigned word) {
    usp_walker *walker = &walk->walker;
    const usp_arch *arch = walker->arch;
    walker->known = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    if (at->fp_at) {
        walker->value[arch->fp] = usp_load_stack(at->fp_at, word);
        walker->known |= USP_BIT(arch->fp);
    }
    walker->value[arch->pc] = at->pc;
    walker->value[arch->sp] = walker->stack.start + (uint64_t)(at->sp - walker->stack.bytes);
    walker->trust = at->previous->trust;
    walker->frame_flags = USP_FRAME_AFTER_CALL;
    walker->callee_arguments = at->previous->rule.argument_bytes;
    walker->unanchored = 0;
    walker->has_dropped = true;
    walker->cached = at->rule;
    walk->count = at->count;
}

/* Takes all the steps that need no more than the sp and fp, under the same conditions as the
 * stepper's common case, and leaves the walker at the first frame that needs more. The last three
 * parameters are constants, so that each use compiles to a loop of its own. */
static USP_ALWAYS_INLINE void sprint(bulk *walk, unsigned word, bool has_link, bool has_trail) {
    usp_walker *walker = &walk->walker;
    const usp_cache *cache = &walker->space->cache;
    const usp_stack *stack = &walker->stack;
    const uint8_t *const stack_end = stack->bytes + (stack->end - stack->start);
    const uint64_t mask = has_link ? walker->space->address_mask : UINT64_MAX;
    const bool annotates = walk->trusts || walk->frame_flags;
    /* Copies, which the stores below cannot be suspected of changing. */
    const usp_cache_table table = cache->returns;
    const uint8_t *const pool = cache->pool;
    _Atomic uint8_t *const hints = cache->hints;
    const uint64_t hint_mask = cache->hint_mask;
    void *const pcs = walk->pcs;
    const size_t capacity = walk->capacity;
    usp_key_window window = walker->window;

    unsigned fp = walker->arch->fp;
    position at = {
        .sp = stack->bytes + (usp_walker_sp(walker) - stack->start),
        .fp_at = usp_walker_knows(walker, fp) ? (const uint8_t *)&walker->value[fp] : NULL,
        .pc = usp_walker_pc(walker),
        .rule = walker->cached,
        .count = walk->count,
    };
    while (at.count < capacity) {
        const usp_cached_rule *rule = at.rule;
        uint64_t size, room = (uint64_t)(stack_end - at.sp);
        if (USP_LIKELY(rule->shape == USP_SHAPE_SP)) {
            /* The next slot's address depends on the hint alone. The rule only decides a branch,
             * which the processor predicts instead of waiting for. */
            _Atomic uint8_t *hint = &hints[(at.pc >> 4) & hint_mask];
            uint64_t words = atomic_load_explicit(hint, memory_order_relaxed);
            size = words * word;
            USP_OPAQUE(size);
            if (USP_UNLIKELY(words * word != (uint32_t)rule->rule.cfa.offset)) {
                size = (uint32_t)rule->rule.cfa.offset;
                if (rule->frame_words && at.previous)
                    atomic_store_explicit(hint, rule->frame_words, memory_order_relaxed);
            }
        } else if (rule->shape == USP_SHAPE_FP && at.fp_at) {
            /* Likewise for the usual offset, so that a chain costs one load a frame. */
            uint64_t offset = 2 * (uint64_t)word;
            USP_OPAQUE(offset);
            if (USP_UNLIKELY(rule->rule.cfa.offset != 2 * (int32_t)word)) {
                offset = (uint64_t)rule->rule.cfa.offset;
                USP_OPAQUE(offset);
            }
            size = usp_load_stack(at.fp_at, word) + offset - (stack->end - room);
            if ((int64_t)size < -(int64_t)rule->lowest_offset ||
                (rule->trust == USP_TRUST_FRAME_POINTER &&
                 (walker->flags & USP_WALK_NO_FRAME_POINTERS)))
                break;
        } else {
            break;
        }
        if (USP_UNLIKELY(size > room))
            break;
        const uint8_t *cfa = at.sp + size;
        const uint8_t *slot = has_link ? cfa + rule->return_offset : cfa - word;
        uint64_t pc = usp_load_stack(slot, word) & mask, key = pc + window.delta;

        bool starts_run = rule->shape != USP_SHAPE_SP || !at.previous;
        uint64_t entry = atomic_load_explicit(
            &table.entries[usp_cache_granule(key, true) & table.mask], memory_order_acquire);
        const usp_cached_rule *next = usp_cache_rule(pool, entry);
        if (USP_UNLIKELY(entry >> USP_RULE_INDEX_BITS != key || pc - window.start >= window.size)) {
            next = usp_walker_find_cached(walker, (usp_query){pc, true});
            if (!next)
                break;
            starts_run |= walker->window.delta != window.delta;
            window = walker->window;
            key = pc + window.delta;
        }
        if (USP_UNLIKELY(rule->trust != USP_TRUST_CFI) && !next->follows_call)
            break;

        if (USP_UNLIKELY(annotates))
            annotate(walk, at.count, rule->trust, USP_FRAME_AFTER_CALL);
        store_pc(pcs, walk->is_narrow, at.count++, pc);
        const uint8_t *saved_fp = cfa + rule->fp_offset;
        USP_OPAQUE(saved_fp); /* Keeps the choice below free of a branch that would mispredict. */
        at.fp_at = rule->fp_offset ? saved_fp : at.fp_at;
        at.sp = cfa;
        at.pc = pc;
        at.previous = rule;
        at.rule = next;
        if (has_trail) {
            usp_footprint print = {key, (int32_t)(slot - stack_end),
                                   (uint32_t)((const uint8_t *)next - pool)};
            visit(walk, &at, print, starts_run, stack_end, word, mask);
        }
    }
    if (at.previous)
        settle(walk, &at, word);
}

static USP_NOINLINE void sprint_for_cpu(bulk *walk) {
    const usp_walker *walker = &walk->walker;
    uint64_t depth = walker->stack.end - usp_walker_sp(walker);
    bool has_trail = walk->trail && depth >= sizeof(uint64_t) && depth < INT32_MAX;
    if (walker->arch->link != USP_NO_REGISTER)
        has_trail ? sprint(walk, 8, true, true) : sprint(walk, 8, true, false);
    else if (walker->arch->word_size == 8)
        has_trail ? sprint(walk, 8, false, true) : sprint(walk, 8, false, false);
    else
        has_trail ? sprint(walk, 4, false, true) : sprint(walk, 4, false, false);
}

static bool can_sprint(usp_walker *walker) {
    if (!walker->cached)
        walker->cached = usp_walker_find_cached(walker, usp_walker_query(walker));
    return walker->cached && walker->cached->shape <= USP_SHAPE_FP && walker->stack.bytes &&
           !(walker->frame_flags & USP_FRAME_SP_ESTIMATED) &&
           usp_stack_holds(&walker->stack, usp_walker_sp(walker), 0);
}

static void emit(bulk *walk) {
    const usp_walker *walker = &walk->walker;
    annotate(walk, walk->count, walker->trust, walker->frame_flags);
    store_pc(walk->pcs, walk->is_narrow, walk->count++, usp_walker_pc(walker));
}

/* False if a step needed a register that sprinting had dropped. */
static bool fill(bulk *walk, bool skips_first, bool may_sprint, usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    walk->count = 0;
    if (!skips_first && walk->capacity)
        emit(walk);
    usp_stop_reason reason = USP_STOP_NONE;
    while (!reason && walk->count < walk->capacity) {
        if (may_sprint && can_sprint(walker))
            sprint_for_cpu(walk);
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

size_t usp_walk_bulk(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, const usp_bulk_output *output,
                     usp_stop *stop) {
    bulk walk;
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
