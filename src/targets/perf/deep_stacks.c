#include "targets/perf/deep_stacks.h"

#include "runtimes/runtime.h"
#include "space/space.h"

enum { MOST_WATCHES = 64, FIRST_LENGTH = 128 << 10, LONGEST = 8 << 20, ALL_LENGTHS = 64 << 20 };
enum { LARGEST_COPY = 64 << 10, RETRY_NS = 30000000, PATIENCE_NS = 500000000 };

typedef struct {
    uint32_t tid; /* 0 if it is not in use. */
    int handle;
    uint64_t slot; /* The address that is guarded; 0 if none is. */
    uint64_t set_ns, untouched_ns, needed_ns;
    /* The stack from `start` on, after room for a copy that begins lower. */
    uint64_t start;
    uint8_t *bytes;
    size_t length, readable;
    bool is_read; /* Since the watchpoint was set. */
} watch;

struct usp_deep_stacks {
    const usp_watchpoints *watchpoints;
    watch watches[MOST_WATCHES];
    size_t length; /* Of all. */
};

/* One sample, and its thread's watch. */
typedef struct {
    usp_machine *machine;
    usp_space *space;
    const usp_event *event;
    const usp_registers *registers;
    uint64_t sp;
    size_t known; /* The frames that its own copy gave. */
    watch *watch;
} continuation;

struct usp_deep_stacks *usp_deep_stacks_create(const usp_watchpoints *watchpoints) {
    struct usp_deep_stacks *stacks = usp_alloc(1, sizeof *stacks);
    if (stacks)
        stacks->watchpoints = watchpoints;
    return stacks;
}

static void unguard(const struct usp_deep_stacks *stacks, watch *own) {
    if (own->slot)
        stacks->watchpoints->remove(own->handle);
    own->slot = 0;
}

static void end_watch(struct usp_deep_stacks *stacks, watch *own) {
    unguard(stacks, own);
    stacks->length -= own->length;
    usp_free(own->bytes);
    *own = (watch){0};
}

void usp_deep_stacks_destroy(struct usp_deep_stacks *stacks) {
    for (size_t i = 0; stacks && i < MOST_WATCHES; i++)
        end_watch(stacks, &stacks->watches[i]);
    usp_free(stacks);
}

void usp_deep_stacks_expire(struct usp_deep_stacks *stacks) {
    uint64_t now = usp_now_ns();
    for (watch *own = stacks->watches; own < stacks->watches + MOST_WATCHES; own++)
        if (own->tid && now - own->needed_ns > PATIENCE_NS)
            end_watch(stacks, own);
}

/* The thread's own, or else a free one, or else the one that was needed longest ago. */
static watch *watch_for(struct usp_deep_stacks *stacks, uint32_t tid) {
    watch *oldest = stacks->watches;
    for (watch *own = stacks->watches; own < stacks->watches + MOST_WATCHES; own++) {
        if (own->tid == tid)
            return own;
        oldest = own->needed_ns < oldest->needed_ns ? own : oldest;
    }
    end_watch(stacks, oldest);
    oldest->tid = tid;
    return oldest;
}

static bool lengthen(struct usp_deep_stacks *stacks, watch *own) {
    size_t more = own->length ? own->length : FIRST_LENGTH;
    uint8_t *bytes = own->length + more <= LONGEST && stacks->length + more <= ALL_LENGTHS
                         ? usp_realloc(own->bytes, LARGEST_COPY + own->length + more, 1)
                         : NULL;
    if (bytes) {
        own->bytes = bytes;
        own->length += more;
        stacks->length += more;
    }
    return bytes != NULL;
}

static void read_rest(const continuation *state) {
    watch *own = state->watch;
    own->readable = state->machine->live->read(state->event->pid, own->start,
                                               own->bytes + LARGEST_COPY, own->length);
}

/* The sample's copy, laid over what was read. Empty if the two do not meet. */
static usp_span joined_stack(const continuation *state) {
    const watch *own = state->watch;
    usp_span copy = state->event->stack;
    uint64_t copy_end = state->sp + copy.size, end = own->start + own->readable;
    if (copy.size > LARGEST_COPY || copy_end < state->sp || copy_end < own->start ||
        copy_end >= end)
        return (usp_span){0};
    uint8_t *at = own->bytes + (size_t)(state->sp + LARGEST_COPY - own->start);
    if (copy.size)
        memcpy(at, copy.data, copy.size);
    return (usp_span){at, (size_t)(end - state->sp)};
}

/* Where a frame keeps its caller's pc, or 0. A call pushes it at the frame's far end; a function
 * that saves a link register puts it near the other. */
static uint64_t slot_between(const continuation *state, usp_span stack, const usp_frame *frame,
                             const usp_frame *caller) {
    const usp_arch *arch = state->space->arch;
    for (uint64_t at = usp_has_link(arch) ? frame->sp : caller->sp - arch->word_size;
         at >= frame->sp && at < caller->sp &&
         usp_span_holds(stack, at - state->sp, arch->word_size);
         at += arch->word_size)
        if ((usp_load_word(stack.data + (at - state->sp), arch->word_size) &
             state->space->address_mask) == caller->pc)
            return at;
    return 0;
}

typedef struct {
    uint64_t best;     /* The slot to guard, or 0. */
    bool has_guarded;  /* The one that is guarded is among them. */
    bool is_too_short; /* The stack goes on past what was read. */
} slot_survey;

/* Of the frames that the copy gave. An outer one lives longer, but a sample from deeper in a
 * recursion would not reach it, so the best leaves some room; unless one frame takes all of that.
 */
static slot_survey survey_slots(const continuation *state, usp_span stack, bool goes_to_end) {
    enum { ROOM = LARGEST_COPY / 4 };
    slot_survey survey = {0};
    usp_walk_options options = {.size = sizeof options,
                                .flags = USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN,
                                .stack = stack.data,
                                .stack_address = state->sp,
                                .stack_size = stack.size};
    usp_cursor cursor;
    if (!stack.size || usp_cursor_init(&cursor, state->space, state->registers, &options) != USP_OK)
        return survey;
    usp_stop_reason reason = USP_STOP_NONE;
    for (size_t i = 0; (i < state->known || goes_to_end) && i < stack.size; i++) {
        usp_frame frame, caller;
        usp_cursor_frame(&cursor, &frame);
        if ((reason = usp_cursor_step(&cursor)) != USP_STOP_NONE)
            break;
        usp_cursor_frame(&cursor, &caller);
        uint64_t slot = i < state->known ? slot_between(state, stack, &frame, &caller) : 0;
        survey.has_guarded |= slot && slot == state->watch->slot;
        if (slot && (slot - state->sp <= LARGEST_COPY - ROOM || caller.sp - frame.sp >= ROOM))
            survey.best = slot;
    }
    survey.is_too_short = reason == USP_STOP_STACK_COPY_ENDED;
    return survey;
}

/* For the samples to come. */
static void guard(const continuation *state) {
    struct usp_deep_stacks *stacks = state->machine->deep_stacks;
    watch *own = state->watch;
    slot_survey survey = {0};
    unguard(stacks, own);
    own->start = state->sp;
    for (bool has_room = own->length || lengthen(stacks, own); has_room;
         has_room = survey.is_too_short && own->readable == own->length && lengthen(stacks, own)) {
        read_rest(state);
        survey = survey_slots(state, joined_stack(state), true);
    }
    if (survey.best && (own->handle = stacks->watchpoints->set(own->tid, survey.best,
                                                               state->space->arch->word_size)) >= 0)
        own->slot = survey.best;
    own->is_read = false;
    own->set_ns = usp_now_ns();
}

/* Whether the watchpoint was untouched during both the sample and the read. */
static bool has_held(const continuation *state) {
    watch *own = state->watch;
    if (!own->is_read) {
        read_rest(state);
        own->is_read = true;
        own->untouched_ns = 0;
    }
    uint64_t now = usp_now_ns();
    if (own->untouched_ns <= state->event->time &&
        state->machine->deep_stacks->watchpoints->is_untouched(own->handle))
        own->untouched_ns = now;
    return own->untouched_ns > state->event->time;
}

bool usp_continue_stack(usp_machine *machine, const usp_event *event,
                        const usp_registers *registers, usp_sample *sample) {
    const usp_process *process = sample->stop == USP_STOP_STACK_COPY_ENDED && event->tid
                                     ? usp_machine_process(machine, event->pid)
                                     : NULL;
    /* A goroutine's stack is moved, and passed among threads. */
    if (!process || !process->space || usp_runtimes_switcher(process->runtimes))
        return true;
    watch *own = watch_for(machine->deep_stacks, event->tid);
    continuation state = {machine,
                          process->space,
                          event,
                          registers,
                          registers->value[process->space->arch->sp],
                          machine->copied_frames,
                          own};
    own->needed_ns = usp_now_ns();
    if (event->time <= own->set_ns)
        return true;
    if (own->slot && !has_held(&state))
        unguard(machine->deep_stacks, own);
    usp_event continued = *event;
    continued.stack = own->slot ? joined_stack(&state) : (usp_span){0};
    if (survey_slots(&state, continued.stack, false).has_guarded)
        return usp_machine_walk(machine, &continued, registers, sample);
    if (own->needed_ns - own->set_ns > RETRY_NS)
        guard(&state);
    return true;
}
