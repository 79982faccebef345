#include "runtimes/mixed.h"

#include "base/out_of_memory.h"
#include "runtimes/snapshot.h"

bool usp_read_script_stack_from(usp_runtime *runtime, const usp_memory *copy,
                                const usp_runtime_thread *thread, usp_script_stack *stack) {
    if (runtime->problem)
        return true;
    usp_oom_mark mark = usp_mark_oom();
    bool has_memory = runtime->ops->read_frames(runtime, copy, thread, stack);
    if (stack->problem)
        stack->frames.count = 0;
    return has_memory && !usp_oom_since(mark);
}

/* An interpreter's small objects lie together, so whole pages spare most system calls. */
bool usp_read_script_stack(usp_runtime *runtime, const usp_memory *memory,
                           const usp_runtime_thread *thread, usp_script_stack *stack) {
    usp_snapshot pages = {.source = *memory};
    usp_memory copy = usp_snapshot_memory(&pages);
    bool has_memory = usp_read_script_stack_from(runtime, &copy, thread, stack);
    usp_snapshot_free(&pages);
    return has_memory;
}

bool usp_walk_native(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, usp_native_stack *native) {
    enum { MOST_FRAMES = 1 << 22 };
    usp_cursor cursor;
    native->frames.count = 0;
    native->is_whole = false;
    if (usp_cursor_init(&cursor, space, registers, options) != USP_OK)
        return true;
    usp_stop_reason reason = USP_STOP_NONE;
    while (!reason && native->frames.count < MOST_FRAMES) {
        usp_frame frame;
        usp_cursor_frame(&cursor, &frame);
        if (!usp_vector_push(&native->frames, frame))
            return false;
        reason = usp_cursor_step(&cursor);
    }
    native->is_whole = reason == USP_STOP_COMPLETE;
    return true;
}

static bool runs_frames(const usp_runtime *runtime, const usp_frame *frame) {
    return runtime->ops->runs_frames(runtime,
                                     (usp_query){frame->pc, frame->flags & USP_FRAME_AFTER_CALL});
}

/* A step to another stack says nothing of the frame's extent. */
static bool holds(const usp_native_stack *native, size_t index, uint64_t address) {
    enum { LARGEST_FRAME = 1 << 20 };
    const usp_frame *frame = &native->frames.items[index];
    uint64_t size = frame[1].sp - frame->sp;
    return size <= LARGEST_FRAME && address - frame->sp < size;
}

/* Frames that lie beyond a walk that ended early go on its last frame. */
static bool place_by_anchors(const usp_native_stack *native, usp_script_stack *stack) {
    size_t last = native->frames.count - 1, index = 0;
    for (size_t i = 0; i < stack->frames.count; i++) {
        usp_script_frame *frame = &stack->frames.items[i];
        while (index < last && !holds(native, index, frame->anchor))
            index++;
        if (index == last && native->is_whole)
            return false;
        frame->native = index;
    }
    return true;
}

/* Each frame has a native one of its own. The innermost of those may not have begun its frame yet,
 * or have ended it, so the pairs are counted from the base where that was reached. */
static bool place_by_count(const usp_runtime *runtime, const usp_native_stack *native,
                           usp_script_stack *stack) {
    size_t runners = 0, count = stack->frames.count, placed = 0;
    for (size_t i = 0; i < native->frames.count; i++)
        runners += runs_frames(runtime, &native->frames.items[i]);
    if (native->is_whole && (!runners || runners > count + 1))
        return false;
    /* A generator that passes an exception on is in the list without running. */
    size_t idle = native->is_whole && count > runners ? count - runners : 0;
    size_t unpaired = native->is_whole && runners > count;
    for (size_t i = 0; i < native->frames.count && placed < count; i++) {
        if (!runs_frames(runtime, &native->frames.items[i]))
            continue;
        for (size_t taken = unpaired ? 0 : 1 + idle; taken; taken--)
            stack->frames.items[placed++].native = i;
        unpaired = idle = 0;
    }
    while (placed < count)
        stack->frames.items[placed++].native = native->frames.count - 1;
    return true;
}

void usp_place_script_stack(const usp_runtime *runtime, const usp_native_stack *native,
                            usp_script_stack *stack) {
    if (!stack->frames.count)
        return;
    bool fits = native->frames.count &&
                (stack->frames.items[0].anchor ? place_by_anchors(native, stack)
                                               : place_by_count(runtime, native, stack));
    if (!fits) {
        stack->frames.count = 0;
        stack->problem = "the interpreter's frames do not match the native stack";
    }
}

bool usp_publish_script_stack(const usp_script_stack *stack, const usp_native_stack *native,
                              usp_arena *arena, usp_interpreted_stack *result) {
    size_t count = stack->frames.count;
    usp_interpreted_frame *frames = count ? usp_arena_alloc(arena, count, sizeof *frames) : NULL;
    if (count && !frames)
        return false;
    for (size_t i = 0; i < count; i++) {
        const usp_script_frame *frame = &stack->frames.items[i];
        bool repeats = i && frame->function == frame[-1].function;
        frames[i] = repeats
                        ? frames[i - 1]
                        : (usp_interpreted_frame){usp_arena_string(arena, frame->function),
                                                  usp_arena_string(arena, frame->qualified_name),
                                                  .file = usp_arena_string(arena, frame->file)};
        frames[i].native_sp = native->frames.items[frame->native].sp;
        frames[i].line = frame->line;
        if (!frames[i].function || !frames[i].qualified_name || !frames[i].file)
            return false;
    }
    *result =
        (usp_interpreted_stack){sizeof *result, stack->holds_lock ? USP_INTERPRETED_HOLDS_LOCK : 0,
                                frames, count, stack->problem};
    return true;
}

void usp_script_stack_free(usp_script_stack *stack) {
    usp_free(stack->frames.items);
    usp_arena_free(&stack->arena);
    *stack = (usp_script_stack){0};
}

usp_runtime_thread usp_runtime_thread_of(const usp_arch *arch, uint64_t id,
                                         const usp_registers *registers,
                                         const usp_walk_options *options) {
    uint64_t sp = registers->value[arch->sp];
    uint64_t end = options->stack ? options->stack_address + options->stack_size : sp;
    return (usp_runtime_thread){id, .stack = {sp, end}};
}
