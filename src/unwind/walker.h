/* The state of one walk: a frame's registers, and the stack that it reads. */
#ifndef USP_UNWIND_WALKER_H
#define USP_UNWIND_WALKER_H

#include "base/sized.h"
#include "space/space.h"

/* A walk that leaves out a strategy finds other rules, and must not share them. */
enum { USP_BYPASSES_CACHE = USP_WALK_NO_CACHE | USP_WALK_NO_TABLES | USP_WALK_NO_ANALYSIS };

/* Marks the walks with which a scan tries its candidates. */
enum { USP_WALK_TRIAL = 1 << 29 };

typedef struct usp_walker {
    usp_space *space;
    const usp_arch *arch;
    uint32_t flags; /* USP_WALK_ */
    usp_trust trust;
    uint8_t frame_flags;
    uint8_t mode_bits;         /* As in usp_frame. */
    uint8_t switches;          /* Moves to a lower stack so far. */
    uint8_t unanchored;        /* Steps in a row that read no return address from their frame. */
    uint16_t callee_arguments; /* The argument_bytes of the rule that led here. */
    uint8_t return_kind;       /* The usp_return_kind of the pc, or 0 until it is checked. */
    /* The fast path has dropped registers on the way here, and a step has since missed one. */
    bool has_dropped;
    bool misses_dropped;
    usp_stack stack;
    usp_stack copy;       /* The caller's; empty if there is none. */
    uint64_t stack_entry; /* The sp at which the walk came onto this stack. */
    uint64_t chain_end;   /* The frame-pointer chain is known to be intact up to here. */
    uint64_t first_guess; /* 1 + an address in the first frame whose caller was guessed, or 0. */
    usp_entry cached;     /* This frame's rule, if a lookup has found it. */
    _Atomic uint64_t *account; /* With the space's budget, or NULL. */
    uint64_t cost;             /* Words that scans have passed over, and a cursor's steps. */
    usp_stop stop;
    /* Registers that a call may clobber stay known here: a table that reads one after a call knows
     * that this callee keeps it. They are hidden from the embedder. */
    usp_registers registers;
} usp_walker;

/* Why a walk cannot start, as the `cause` of USP_STOP_BAD_ARGUMENT; and why a dump's is cut. */
extern const char usp_without_space[], usp_without_size[], usp_with_unknown_flag[],
    usp_without_registers[], usp_over_budget[];

/* False if they lack their `size`. */
static inline bool usp_read_walk_options(usp_walk_options *options, const usp_walk_options *given) {
    return USP_SIZED_READ(usp_walk_options, frame_flags, options, given, NULL) == USP_OK;
}

/* Tells the embedder those of the registers that can be relied on. */
void usp_walker_get_registers(const usp_walker *walker, usp_registers *registers);

/* Makes `stack` what the space's memory lets us view at `sp`. */
void usp_walker_open_view(usp_walker *walker, uint64_t sp);

static inline uint64_t usp_walker_pc(const usp_walker *walker) {
    return walker->registers.value[walker->arch->pc];
}

static inline uint64_t usp_walker_sp(const usp_walker *walker) {
    return walker->registers.value[walker->arch->sp];
}

static inline bool usp_walker_knows(const usp_walker *walker, unsigned index) {
    return index < USP_REGISTER_COUNT && (walker->registers.known & USP_BIT(index));
}

static inline usp_query usp_walker_query(const usp_walker *walker) {
    return (usp_query){usp_walker_pc(walker), walker->frame_flags & USP_FRAME_AFTER_CALL};
}

static inline bool usp_may_block(const usp_walker *walker) {
    return walker->flags & USP_WALK_MAY_BLOCK;
}

/* Notes that what the walk finds from this frame on may not be real, or not be whole. */
static inline void usp_walker_note_guess(usp_walker *walker) {
    if (!walker->first_guess)
        walker->first_guess = usp_query_address(usp_walker_query(walker)) + 1;
}

/* `stop` for a walk that ends at `pc`. Only a walk without a guess is complete. */
static inline usp_stop usp_stop_at(const usp_walker *walker, usp_stop stop, uint64_t pc,
                                   uint32_t frame_flags) {
    if (stop.reason == USP_STOP_COMPLETE && walker->first_guess)
        stop = (usp_stop){USP_STOP_GUESSED, .address = walker->first_guess - 1};
    stop.pc = pc;
    stop.flags |= frame_flags;
    return stop;
}

static inline usp_stop_reason usp_walker_stop(usp_walker *walker, usp_stop stop) {
    walker->stop = usp_stop_at(walker, stop, usp_walker_pc(walker), walker->frame_flags);
    return walker->stop.reason;
}

static inline bool usp_stack_holds(const usp_stack *stack, uint64_t address, uint64_t size) {
    return address >= stack->start && address <= stack->end && size <= stack->end - address;
}

/* Only the careful stepper wraps addresses around at 4 GiB. */
static inline bool usp_walker_may_wrap(const usp_walker *walker) {
    return walker->arch->word_size == 4 && walker->stack.end > UINT32_MAX;
}

static inline bool usp_can_walk_from(const usp_arch *arch, const usp_registers *registers) {
    uint64_t needed = USP_BIT(arch->pc) | USP_BIT(arch->sp);
    return registers->cpu == arch->cpu && (registers->known & needed) == needed;
}

/* Copies no more values than may be known. */
static inline void usp_copy_registers(usp_registers *to, const usp_registers *from) {
    size_t count = usp_clamp(usp_highest_bit(from->known | 1) + 1, USP_COUNT(from->value));
    memcpy(to, from, offsetof(usp_registers, value) + count * sizeof *from->value);
}

/* Puts the walker on the frame that its `registers` describe, which came from outside. */
static USP_ALWAYS_INLINE void usp_walker_adopt_registers(usp_walker *walker) {
    usp_registers *registers = &walker->registers;
    registers->known &= USP_BIT(walker->arch->register_count) - 1;
    walker->mode_bits = (uint8_t)registers->value[walker->arch->pc] & walker->arch->mode_bits;
    registers->value[walker->arch->pc] &= walker->space->address_mask;
    if (walker->arch->word_size == 4) { /* They may have been widened with their sign. */
        registers->value[walker->arch->sp] &= UINT32_MAX;
        registers->value[walker->arch->fp] &= UINT32_MAX;
    }
    walker->frame_flags = registers->flags & USP_REGISTERS_AFTER_CALL ? USP_FRAME_AFTER_CALL : 0;
    walker->callee_arguments = 0;
    walker->return_kind = 0;
    walker->cached = 0;
}

/* Makes `stack` the one that `sp` is in. */
static USP_ALWAYS_INLINE void usp_walker_open_stack(usp_walker *walker, uint64_t sp) {
    walker->stack_entry = sp;
    if (walker->copy.bytes && usp_stack_holds(&walker->copy, sp, 0))
        walker->stack = walker->copy;
    else if (walker->space->host)
        walker->space->host->open_stack(sp, false, &walker->stack);
    else
        usp_walker_open_view(walker, sp);
}

/* Sets all of a walker but its `registers`, which will do, and its `stack`. */
static USP_ALWAYS_INLINE void usp_walker_init(usp_walker *walker, usp_space *space,
                                              const usp_walk_options *options) {
    walker->space = space;
    walker->arch = space->arch;
    walker->flags = options->flags;
    walker->trust = USP_TRUST_CONTEXT;
    walker->switches = walker->unanchored = 0;
    walker->has_dropped = walker->misses_dropped = false;
    walker->stop.reason = USP_STOP_NONE;
    walker->cost = walker->chain_end = walker->first_guess = 0;
    walker->copy = (usp_stack){0};
    if (options->stack) {
        bool is_whole = options->flags & USP_WALK_WHOLE_STACK;
        uint64_t start = options->stack_address;
        uint64_t size = usp_min(options->stack_size, UINT64_MAX - start);
        walker->copy = (usp_stack){start, start + size, options->stack, .is_whole = is_whole,
                                   .is_cut = !is_whole};
    }
    usp_walker_adopt_registers(walker);
    walker->stack_entry = usp_walker_sp(walker);
}

/* Starts a walker of which only `registers` are set. They are not passed, so that a walk in a
 * signal handler needs no second copy. Returns NULL, or why it cannot start. */
static USP_ALWAYS_INLINE const char *usp_walker_start(usp_walker *walker, usp_space *space,
                                                      const usp_walk_options *options) {
    if (!space)
        return usp_without_space;
    if (options->flags >= 2 * USP_WALK_WHOLE_STACK)
        return usp_with_unknown_flag;
    if (!usp_can_walk_from(space->arch, &walker->registers))
        return usp_without_registers;
    walker->account = space->budget ? usp_budget_account(space->budget, &walker->registers) : NULL;
    usp_space_notice_unloads(space);
    usp_walker_init(walker, space, options);
    usp_walker_open_stack(walker, usp_walker_sp(walker));
    return NULL;
}

/* An unaligned load that sanitizers let through, even from the red zone of a live frame. */
static inline USP_NO_SANITIZE uint64_t usp_load_stack(const uint8_t *at, unsigned size) {
    return size == 8 ? *(const usp_unaligned64 *)at : *(const usp_unaligned32 *)at;
}

/* Reads up to 8 bytes of target memory. Every read that a rule asks for passes through here. */
bool usp_walker_load(usp_walker *walker, uint64_t address, unsigned size, uint64_t *value);

/* Whether `address` is where the stack would go on, had its copy not been cut. */
bool usp_walker_is_past_copy(const usp_walker *walker, uint64_t address);

static USP_ALWAYS_INLINE usp_entry usp_walker_find_cached(const usp_walker *walker,
                                                          usp_query query) {
    return walker->flags & USP_BYPASSES_CACHE ? 0 : usp_cache_find(&walker->space->cache, query);
}

#endif
