/* From a thread to its state in the interpreter, and from there down its list of frames.
 *
 * Each call of the evaluation loop leaves something on the native stack, which anchors the frames
 * that it runs: a C frame in 3.10 and 3.11, and an entry frame since. 3.9 leaves nothing. */
#include "base/dict.h"
#include "runtimes/python/python.h"

enum { MOST_FRAMES = 1 << 20, MOST_THREADS = 1 << 16, MOST_STATES = 8 };
enum { OWNED_BY_LOOP = 3 };

static const char in_flux[] = "the interpreter's list of frames is being changed, or is damaged";

typedef struct {
    usp_python *python;
    const usp_python_layout *at;
    const usp_memory *memory;
    const usp_runtime_thread *thread;
    usp_script_stack *stack;
    usp_dict codes; /* By address. A recursion reads each once. */
    size_t bytes_left;
    uint64_t steps_left;
} reader;

static uint64_t pointer_at(const reader *state, uint64_t address) {
    return usp_peek(state->memory, address, state->python->word);
}

static bool take_steps(reader *state, uint64_t steps) {
    state->steps_left -= usp_min(state->steps_left, steps);
    return state->steps_left;
}

/* Following a link is charged as this many bytes of line table. */
static bool take_link(reader *state) {
    return take_steps(state, 128);
}

static const usp_python_code *code_at(reader *state, uint64_t address) {
    usp_python_code *code = address ? usp_dict_pointer(&state->codes, address) : NULL;
    if (code || !address)
        return code;
    code = usp_arena_alloc(&state->stack->arena, 1, sizeof *code);
    return code &&
                   usp_python_read_code(state->python, state->memory, address, &state->stack->arena,
                                        &state->bytes_left, code) &&
                   usp_dict_put_pointer(&state->codes, address, code)
               ? code
               : NULL;
}

/* In bytes. Without a GIL, each thread may run a copy of the bytecode. */
static int64_t instruction_offset(const reader *state, uint64_t frame, uint64_t code) {
    const usp_python_layout *at = state->at;
    if (state->python->minor < 11)
        return (int32_t)usp_peek(state->memory, frame + at->instruction, 4) *
               (int64_t)(state->python->minor == 10 ? 2 : 1);
    uint64_t bytecode = code + at->bytecode;
    uint64_t copy =
        at->thread_bytecodes ? usp_peek(state->memory, frame + at->bytecode_index, 4) : 0;
    if (copy)
        bytecode = pointer_at(state, pointer_at(state, code + at->thread_bytecodes) +
                                         (1 + copy) * state->python->word);
    return (int64_t)(pointer_at(state, frame + at->instruction) - bytecode);
}

/* Since 3.13, a specialised call of a class puts a frame of the interpreter's own under __init__.
 */
static bool is_shim(const usp_python_code *code) {
    return strcmp(code->name, "__init__") == 0 && strcmp(code->file, "__init__") == 0;
}

static bool add_frame(reader *state, uint64_t frame, uint64_t anchor) {
    uint64_t address = pointer_at(state, frame + state->at->code) & ~(uint64_t)3; /* Tagged. */
    const usp_python_code *code = code_at(state, address);
    if (!code || !take_steps(state, code->line_table.size))
        return false;
    int64_t offset = instruction_offset(state, frame, address);
    if (is_shim(code))
        return true;
    uint32_t line =
        usp_python_line(state->python->minor, code->line_table, code->first_line, offset);
    return state->stack->frames.count < MOST_FRAMES &&
           usp_vector_push(&state->stack->frames,
                           (usp_script_frame){code->name, code->qualified_name, code->file, line,
                                              .anchor = anchor});
}

static uint64_t owner_of(const reader *state, uint64_t frame) {
    return state->at->owner ? usp_peek(state->memory, frame + state->at->owner, 1) : 0;
}

static uint64_t innermost_frame(const reader *state, uint64_t thread) {
    const usp_python_layout *at = state->at;
    return pointer_at(state, at->current_frame
                                 ? thread + at->current_frame
                                 : pointer_at(state, thread + at->c_frame) + at->c_frame_current);
}

/* 3.10 has a C frame for each frame, and one more in the thread's state. A call links its C frame
 * first, so those are paired from the base. */
static void anchor_one_each(reader *state, uint64_t thread, size_t first) {
    enum { STATE_SIZE = 280 };
    const usp_python_layout *at = state->at;
    size_t count = state->stack->frames.count - first, calls = 0;
    uint64_t innermost = pointer_at(state, thread + at->c_frame), c_frame = innermost;
    /* The link of the state's own is never set. */
    for (; c_frame && c_frame - thread >= STATE_SIZE && take_link(state); calls++)
        c_frame = pointer_at(state, c_frame + at->c_frame_previous);
    c_frame = innermost;
    for (; calls > count; calls--)
        c_frame = pointer_at(state, c_frame + at->c_frame_previous);
    for (size_t i = 0; i < count; i++) {
        state->stack->frames.items[first + i].anchor = c_frame;
        if (count - i <= calls)
            c_frame = pointer_at(state, c_frame + at->c_frame_previous);
    }
}

static bool read_state(reader *state, uint64_t thread) {
    const usp_python_layout *at = state->at;
    unsigned minor = state->python->minor;
    usp_script_stack *stack = state->stack;
    size_t first = stack->frames.count, unanchored = first;
    /* 3.11: each C frame knows the innermost frame that it runs. */
    uint64_t c_frame = minor == 11 ? pointer_at(state, thread + at->c_frame) : 0;
    uint64_t outer = c_frame ? pointer_at(state, c_frame + at->c_frame_previous) : 0;
    for (uint64_t frame = innermost_frame(state, thread); frame;
         frame = pointer_at(state, frame + at->previous_frame)) {
        while (outer && frame == pointer_at(state, outer + at->c_frame_current) && take_link(state))
            outer = pointer_at(state, (c_frame = outer) + at->c_frame_previous);
        uint64_t owner = owner_of(state, frame);
        if (!take_link(state) || (owner < OWNED_BY_LOOP && !add_frame(state, frame, c_frame)))
            return false;
        for (; owner >= OWNED_BY_LOOP && unanchored < stack->frames.count; unanchored++)
            stack->frames.items[unanchored].anchor = frame;
    }
    if (minor == 10)
        anchor_one_each(state, thread, first);
    return minor == 11 ? !outer || !pointer_at(state, outer + at->c_frame_current)
                       : minor < 12 || unanchored == stack->frames.count;
}

/* Before 3.11 a state has only the pthread_t. glibc and musl keep the thread's id in that. */
static bool has_id(const reader *state, uint64_t thread) {
    static const uint16_t x86_64[] = {0x2d0, 0x30}, others[] = {0xd0, 0x20};
    const usp_runtime_thread *wanted = state->thread;
    uint64_t handle = pointer_at(state, thread + state->at->thread_handle);
    if (handle && handle == wanted->thread_pointer)
        return true;
    if (state->at->thread_id)
        return pointer_at(state, thread + state->at->thread_id) == wanted->id;
    const uint16_t *places = pointer_at(state, handle) == handle ? x86_64 : others;
    return handle && (usp_peek(state->memory, handle + places[0], 4) == wanted->id ||
                      usp_peek(state->memory, handle + places[1], 4) == wanted->id);
}

/* An address on the native stack of the state's thread, or just above it. */
static uint64_t stack_address_of(reader *state, uint64_t thread) {
    const usp_python_layout *at = state->at;
    if (!at->c_frame && !at->owner)
        return pointer_at(state, thread + at->thread_handle);
    if (at->c_frame)
        return pointer_at(state, thread + at->c_frame);
    uint64_t frame = innermost_frame(state, thread);
    while (frame && owner_of(state, frame) < OWNED_BY_LOOP && take_link(state))
        frame = pointer_at(state, frame + at->previous_frame);
    return frame;
}

typedef struct {
    uint64_t interpreter, thread;
    uint64_t stack_address; /* The innermost state has the lowest. */
} found_state;

/* A thread has a state in each interpreter that it has entered. In another pid namespace the ids
 * differ from ours, and then `by_stack` takes the state that is nearest above the sp. */
static size_t find_states(reader *state, uint64_t interpreter, bool by_stack, found_state *found) {
    const usp_python_layout *at = state->at;
    size_t count = 0, looked = 0;
    for (; interpreter && looked++ < MOST_THREADS;
         interpreter = pointer_at(state, interpreter + at->next_interpreter)) {
        for (uint64_t thread = pointer_at(state, interpreter + at->first_thread);
             thread && count < MOST_STATES && looked++ < MOST_THREADS;
             thread = pointer_at(state, thread + at->next_thread)) {
            if (!by_stack && !has_id(state, thread))
                continue;
            found_state next = {interpreter, thread, stack_address_of(state, thread)};
            if (by_stack && !usp_range_holds(state->thread->stack, next.stack_address))
                continue;
            size_t place = count++;
            for (; place && found[place - 1].stack_address > next.stack_address; place--)
                found[place] = found[place - 1];
            found[place] = next;
        }
    }
    return by_stack ? usp_clamp(count, 1) : count;
}

static size_t find_own_states(reader *state, found_state *found) {
    usp_python *python = state->python;
    uint64_t id = state->thread->id;
    uint64_t interpreter = pointer_at(state, python->runtime + state->at->first_interpreter);
    size_t slot = (size_t)(id % USP_COUNT(python->seen));
    uint64_t seen = python->seen[slot].id == id ? python->seen[slot].state : 0;
    /* A state that has been freed keeps its id, but has no frames. */
    if (seen && !pointer_at(state, interpreter + state->at->next_interpreter) &&
        has_id(state, seen) && innermost_frame(state, seen)) {
        *found = (found_state){interpreter, seen, 0};
        return 1;
    }
    size_t count = find_states(state, interpreter, false, found);
    python->seen[slot].id = id;
    python->seen[slot].state = count == 1 ? found->thread : 0;
    return count ? count : find_states(state, interpreter, true, found);
}

static bool holds_gil(const reader *state, found_state found) {
    const usp_python_layout *at = state->at;
    uint64_t gil =
        at->gil ? pointer_at(state, found.interpreter + at->gil) : state->python->runtime;
    return usp_peek(state->memory, gil + at->gil_locked, 4) == 1 &&
           pointer_at(state, gil + at->gil_holder) == found.thread;
}

bool usp_python_read_frames(usp_runtime *runtime, const usp_memory *memory,
                            const usp_runtime_thread *thread, usp_script_stack *stack) {
    enum { MOST_BYTES = 64 << 20, MOST_STEPS = 256 << 20 };
    usp_python *python = runtime->state;
    reader state = {python,
                    &python->at,
                    memory,
                    thread,
                    stack,
                    .bytes_left = MOST_BYTES,
                    .steps_left = MOST_STEPS};
    found_state found[MOST_STATES];
    uint8_t byte;
    if (!usp_memory_read(memory, python->runtime, &byte, 1))
        stack->problem = "the interpreter's memory cannot be read";
    size_t count = stack->problem ? 0 : find_own_states(&state, found);
    for (size_t i = 0; i < count && !stack->problem; i++) {
        stack->holds_lock |= holds_gil(&state, found[i]);
        if (!read_state(&state, found[i].thread))
            stack->problem = in_flux;
    }
    usp_dict_free(&state.codes);
    return true;
}
