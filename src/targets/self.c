/* Walking this process: the part that is the same on every system. */
#include "targets/self.h"

#include "base/sized.h"
#include "unwind/backtrace.h"
#include "unwind/fast/open_stack.h"
#include "unwind/fast/replay.h"
#include "unwind/fast/runs.h"
#include "unwind/step.h"

typedef struct {
    _Alignas(128) atomic_uint is_taken; /* Processors fetch cache lines in pairs. */
    usp_trail *trail;                   /* Made on first use, so that idle slots cost no pages. */
    uint64_t thread;                    /* Whose `stack` is, if that lasts; or 0. */
    usp_stack stack;
    _Atomic(void **) pcs; /* Where its last walk went. */
} trail_slot;

static struct {
    usp_mutex starting;
    usp_space *_Atomic ready; /* `space`, once it can be walked. */
    trail_slot *slots;
    uint32_t slot_mask;
    uint8_t *trails;
    size_t trail_size;
    usp_space space;
} self;

static bool make_trail_pool(const usp_self_options *options) {
    enum { DEFAULT_COUNT = 64, MOST = 4096 };
    size_t wanted = options->trail_count ? usp_clamp(options->trail_count, MOST) : DEFAULT_COUNT;
    size_t count = (size_t)USP_BIT(usp_highest_bit(2 * wanted - 1));
    self.trail_size = usp_trail_size(options->trail_bytes);
    if (self.trail_size > PTRDIFF_MAX / count)
        return false;
    self.slots = usp_pages_alloc(count * (sizeof(trail_slot) + self.trail_size));
    if (!self.slots)
        return false;
    self.slot_mask = (uint32_t)count - 1;
    self.trails = (uint8_t *)(self.slots + count);
    return true;
}

/* Each part is skipped if an earlier call, which then failed, has done it. */
static usp_status start(const usp_self_options *options, usp_error *error) {
    if (!self.slots && !make_trail_pool(options))
        return usp_fail_no_memory(error);
    if (!self.space.host) {
        usp_space_options described = {.size = sizeof described,
                                       .cache_bytes = options->cache_bytes};
        usp_host_describe(&described);
        usp_status status = usp_space_init(&self.space, &described, error);
        if (status != USP_OK)
            return status;
        self.space.host = &usp_this_host;
        self.space.modules.arena.avoids_malloc = true;
    }
    return usp_host_start(&self.space, error);
}

usp_status usp_self_init_with(const usp_self_options *given, usp_error *error) {
    usp_self_options options;
    usp_status status = USP_SIZED_READ(usp_self_options, trail_count, &options, given, error);
    if (status == USP_OK)
        status =
            usp_check_flags("usp_self_options", options.flags, USP_SELF_NO_PROCESS_VM_READV, error);
    if (status != USP_OK || usp_self_space())
        return status;
    usp_mutex_lock(&self.starting);
    bool is_first = !usp_self_space();
    status = is_first ? start(&options, error) : USP_OK;
    if (status == USP_OK)
        atomic_store(&self.ready, &self.space);
    usp_mutex_unlock(&self.starting);
    if (is_first && status == USP_OK)
        usp_host_started();
    return status;
}

usp_status usp_self_init(void) {
    return usp_self_init_with(NULL, NULL);
}

usp_space *usp_self_space(void) {
    return atomic_load_explicit(&self.ready, memory_order_acquire);
}

usp_status usp_self_refresh(usp_error *error) {
    if (!usp_self_space())
        return usp_fail(error, USP_ERROR_ARGUMENT, "usp_self_init has not been called");
    return usp_this_host.refresh(error);
}

/* Slots that were in use stay taken: one may belong to a walk that a forking handler interrupted.
 */
void usp_self_after_fork(void) {
    usp_space_after_fork(&self.space);
}

static USP_NOINLINE void open_slot(trail_slot *slot, uint64_t thread, uint64_t sp,
                                   bool is_own_frame) {
    size_t index = (size_t)(slot - self.slots);
    if (!slot->trail)
        slot->trail = usp_trail_init(self.trails + index * self.trail_size, self.trail_size);
    usp_this_host.open_stack(sp, is_own_frame, &slot->stack);
    slot->thread = slot->stack.is_lasting ? thread : 0;
}

/* The calling thread's slot, with the stack that `sp` is in; or NULL if it is in use. Any frame
 * cache is right for any thread; keeping to one's own only makes it useful. */
static USP_ALWAYS_INLINE trail_slot *take_slot(uint64_t sp, bool is_own_frame) {
    uint64_t thread = usp_host_thread();
    trail_slot *slot = &self.slots[thread & self.slot_mask];
    if (atomic_exchange_explicit(&slot->is_taken, 1, memory_order_acquire))
        return NULL;
    /* Asking the host each time would hold up all the loads of a walk. */
    if (USP_UNLIKELY(slot->thread != thread || sp < slot->stack.start || sp >= slot->stack.end))
        open_slot(slot, thread, sp, is_own_frame);
    return slot;
}

static USP_ALWAYS_INLINE usp_cpu_traits host_traits(void) {
    return (usp_cpu_traits){sizeof(void *), USP_HOST_HAS_LINK,
                            USP_HOST_HAS_LINK ? self.space.address_mask : UINT64_MAX};
}

static USP_NOINLINE void run_on_open_stack(usp_fast_path *path, usp_stack *stack, uint64_t pc) {
    usp_run_on_open_stack(path, &usp_this_host, stack, pc, host_traits());
}

static USP_NOINLINE USP_HOT void run_without_trail(usp_fast_path *given) {
    usp_fast_path path = *given;
    for (;; usp_leave_hint(&path, host_traits())) {
        usp_run(&path, host_traits());
        if (!usp_fast_step(&path, &path.at, usp_next_cfa(&path, &path.at, host_traits()),
                           host_traits()))
            break;
    }
    given->at = path.at;
}

/* Most walks stay on the fast path up to the outermost frame or the array's end, and then this is
 * true. Starting a walker would take as long as all the rest of a short one. */
static USP_ALWAYS_INLINE bool walk_quickly(usp_fast_path *path, trail_slot *slot,
                                           const usp_host_frame *frame, bool is_interrupted) {
    const usp_cpu_traits cpu = host_traits();
    const usp_cache *cache = path->cache;
    uint64_t pc = frame->pc, generation = atomic_load(&cache->generation);
    if (!usp_fast_enter(path, &slot->stack, frame->sp, &frame->fp))
        return false;
    if (is_interrupted) {
        USP_PREFETCH(slot->trail);
        USP_PREFETCH(slot->trail->index);
        USP_PREFETCH(slot->trail->last);
        usp_store_pc(&path->pcs, path->at.count++, pc);
        path->at.entry = usp_fast_find(&self.space, (usp_query){pc, false});
    }
    if (USP_UNLIKELY(slot->stack.can_grow)) {
        path->at.entry = is_interrupted ? path->at.entry : usp_cache_find_return(cache, pc);
        run_on_open_stack(path, &slot->stack, pc);
    } else if (is_interrupted &&
               !usp_fast_step(path, &path->at, usp_next_cfa(path, &path->at, cpu), cpu)) {
        return false;
    } else if (USP_LIKELY(usp_trail_begin(slot->trail, generation))) {
        const usp_cached_frame *last =
            usp_replay(path, slot->trail, is_interrupted ? usp_fast_pc(path) : pc, cpu);
        usp_trail_end(slot->trail, generation, path->at.count);
        if (USP_LIKELY(last && last->size == USP_OUTERMOST_SIZE))
            return true;
    } else {
        path->at.entry = is_interrupted ? path->at.entry : usp_cache_find_return(cache, pc);
        run_without_trail(path);
    }
    return usp_fast_is_outermost(path);
}

/* Goes on from where the fast path has stopped, or without it if `path` is NULL. Unless there is a
 * context, the walker has the registers of the library's own frame. `slot` may be NULL. Returns
 * SIZE_MAX if a step needed a register that the fast path had dropped. */
static USP_NOINLINE size_t walk_carefully(usp_backtrace_state *walk, const void *context,
                                          const usp_fast_path *path, trail_slot *slot,
                                          usp_stop *stop) {
    usp_walker *walker = &walk->walker;
    if (context)
        usp_self_context_registers(context, &walker->registers);
    if (!usp_can_walk_from(self.space.arch, &walker->registers))
        return usp_refuse_backtrace(stop, usp_without_registers);
    usp_walker_init(walker, &self.space, &(usp_walk_options){.flags = USP_WALK_NO_SCAN});
    if (slot)
        walker->stack = slot->stack;
    else
        usp_this_host.open_stack(usp_walker_sp(walker), false, &walker->stack);
    usp_backtrace_init(walk, walk->pcs, slot ? slot->trail : NULL, path != NULL);
    walk->skips_first = !context;
    if (path && path->at.callee) {
        walk->skips_first = true;
        walk->count = path->at.count;
        usp_fast_settle(path, walker);
    }
    return usp_finish_backtrace(walk, stop) ? walk->count : SIZE_MAX;
}

/* A millisecond of the program has pushed all that a walk reads out of the processor's caches.
 * Asked for together, the lines arrive in the time of one. */
static USP_ALWAYS_INLINE void prefetch_for_sample(const usp_host_frame *frame) {
    enum { LINE = 64, STACK_AHEAD = 1536, SHAPES_AHEAD = 512 };
    usp_cache_prefetch_row(&self.space.cache, frame->pc);
    for (size_t at = 0; at < STACK_AHEAD; at += LINE)
        USP_PREFETCH((const uint8_t *)(uintptr_t)frame->sp + at);
    for (size_t at = 0; at < SHAPES_AHEAD; at += LINE)
        USP_PREFETCH(self.space.cache.shapes + at);
}

/* From a signal's context, or else from the caller of the function that this is inlined into. */
static USP_ALWAYS_INLINE size_t walk_from(const void *context, void **pcs, size_t capacity,
                                          usp_stop *stop) {
    if (USP_UNLIKELY(!usp_self_space()))
        return usp_refuse_backtrace(stop, usp_without_space);
    usp_backtrace_state walk;
    const uint64_t *values = walk.walker.registers.value;
    if (!context)
        usp_self_registers(&walk.walker.registers);
    usp_host_frame frame = context ? usp_host_context_frame(context)
                                   : (usp_host_frame){values[USP_HOST_PC], values[USP_HOST_SP],
                                                      values[USP_HOST_FP], true};
    frame.pc &= host_traits().mask;
    if (context)
        prefetch_for_sample(&frame);
    usp_space_notice_unloads(&self.space);
    trail_slot *slot = take_slot(frame.sp, !context);
    usp_fast_path path = {.space = &self.space,
                          .cache = &self.space.cache,
                          .pcs = usp_pcs_of((void *)pcs, sizeof *pcs, capacity),
                          .may_follow_chain = true};
    bool is_complete = USP_LIKELY(slot && capacity && frame.is_known) &&
                       walk_quickly(&path, slot, &frame, context != NULL);
    size_t count = path.at.count;
    if (USP_UNLIKELY(!is_complete && (stop || count < capacity))) {
        walk.pcs = path.pcs;
        count = walk_carefully(&walk, context, &path, slot, stop);
        if (count == SIZE_MAX && !context)
            usp_self_registers(&walk.walker.registers);
        if (count == SIZE_MAX)
            count = walk_carefully(&walk, context, NULL, slot, stop);
    } else if (stop) {
        *stop = (usp_stop){USP_STOP_COMPLETE, path.at.callee ? USP_FRAME_AFTER_CALL : 0,
                           .pc = usp_fast_pc(&path)};
    }
    if (slot) {
        atomic_store_explicit(&slot->pcs, pcs, memory_order_relaxed);
        atomic_store_explicit(&slot->is_taken, 0, memory_order_release);
    }
    return count;
}

bool usp_self_has_just_taken(void *const *pcs) {
    return usp_self_space() &&
           atomic_load_explicit(&self.slots[usp_host_thread() & self.slot_mask].pcs,
                                memory_order_relaxed) == pcs;
}

USP_NOINLINE USP_HOT size_t usp_backtrace(void **pcs, size_t capacity) {
    return walk_from(NULL, pcs, capacity, NULL);
}

USP_HOT size_t usp_backtrace_from(const void *context, void **pcs, size_t capacity,
                                  usp_stop *stop) {
    return walk_from(context, pcs, capacity, stop);
}

int32_t usp_self_has_stack_room(size_t size) {
    uint64_t sp = USP_STACK_POSITION();
    if (!usp_self_space() || size >= sp)
        return false;
    usp_stack stack;
    usp_this_host.open_stack(sp - size, false, &stack);
    return stack.is_lasting && sp < stack.end;
}

/* Where a coroutine's stack ends is not known, and what follows it may be unmapped at any time. So
 * it is taken to reach as far as its frames can be followed. */
static USP_NOINLINE uint64_t end_of_frames(const usp_registers *registers, uint64_t end,
                                           uint64_t limit) {
    usp_walker walker;
    usp_copy_registers(&walker.registers, registers);
    if (usp_walker_start(&walker, &self.space, &(usp_walk_options){.flags = USP_WALK_NO_SCAN}))
        return end;
    for (bool goes_on = true; goes_on && end < limit;) {
        goes_on = usp_step(&walker) == USP_STOP_NONE;
        if (!walker.stack.can_grow || (goes_on && !(walker.frame_flags & USP_FRAME_AFTER_CALL)))
            break; /* It has moved to another stack. */
        if (walker.stack.end > end)
            end += usp_memory_readable(&self.space.memory, end,
                                       usp_min(walker.stack.end, limit) - end);
    }
    return end;
}

size_t usp_self_copy_stack(const usp_registers *registers, void *buffer, size_t capacity,
                           usp_walk_options *given) {
    enum { RED_ZONE = 128, PAGE = 4096, LARGEST_OVERFLOW = 1 << 20 };
    usp_space *space = usp_self_space();
    usp_walk_options options;
    if (!space || !usp_read_walk_options(&options, given))
        return 0;
    uint64_t sp = registers->value[space->arch->sp];
    usp_stack stack;
    usp_this_host.open_stack(sp, false, &stack);
    /* After an overflow the sp is in the guard area, and the frames are above it. */
    for (uint64_t limit = sp + LARGEST_OVERFLOW; stack.end <= sp && sp < limit;) {
        sp = usp_align_up(sp + 1, PAGE);
        usp_this_host.open_stack(sp, false, &stack);
    }
    if (stack.can_grow)
        stack.end = end_of_frames(registers, stack.end, sp + usp_min(capacity, UINT64_MAX - sp));
    uint64_t start = usp_max(stack.start, sp - usp_min(sp, RED_ZONE));
    size_t size = stack.end > start ? usp_clamp(stack.end - start, capacity) : 0;
    usp_copy_unchecked(buffer, stack.bytes + (start - stack.start), size);

    options.stack = buffer;
    options.stack_address = start;
    options.stack_size = size;
    options.flags &= ~(uint32_t)USP_WALK_WHOLE_STACK;
    if (stack.is_whole && start + size == stack.end)
        options.flags |= USP_WALK_WHOLE_STACK;
    USP_SIZED_WRITE(usp_walk_options, frame_flags, given, &options);
    return size;
}
