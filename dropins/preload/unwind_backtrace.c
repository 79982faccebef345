/* _Unwind_Backtrace. Its callback asks about each frame through the functions that exception
 * handling uses too, so those pass every context that is not ours on untouched. */
#include "original.h"

#include <stddef.h>

/* 32-bit ARM has another interface, whose accessors are macros. */
#ifndef __arm__

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*) */

enum { URC_NO_REASON = 0, URC_FATAL_PHASE1_ERROR = 3, URC_END_OF_STACK = 5 };
enum { TAKEN_AT_ONCE = 128 };

typedef int (*trace_function)(void *context, void *argument);
typedef uintptr_t (*accessor)(void *context, uintptr_t argument);

/* Most callbacks want only the pc. For the rest, a cursor catches up with the frame. */
typedef struct {
    const void *seal;
    uintptr_t pc;
    size_t index, cursor_index; /* Both count this library's own frame. */
    bool has_cursor;
    usp_registers registers;
    usp_cursor cursor;
} own_context;

static const char seal;

static bool is_ours(const void *context) {
    return *(const void *const *)context == &seal;
}

static bool find_frame(own_context *own, usp_frame *frame) {
    if (!own->has_cursor) {
        usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_NO_SCAN};
        usp_cursor_init(&own->cursor, usp_self_space(), &own->registers, &options);
        own->has_cursor = true;
        own->cursor_index = 0;
    }
    while (own->cursor_index < own->index && !usp_cursor_step(&own->cursor))
        own->cursor_index++;
    usp_cursor_frame(&own->cursor, frame);
    return own->cursor_index == own->index;
}

/* As libgcc does, it ends with a frame whose pc is 0. */
static __attribute__((noinline)) int trace_frames(trace_function trace, void *argument) {
    if (!is_ready())
        return URC_FATAL_PHASE1_ERROR;
    void *pcs[TAKEN_AT_ONCE];
    size_t count = usp_backtrace(pcs, TAKEN_AT_ONCE);
    own_context own;
    own.seal = &seal;
    own.has_cursor = false;
    usp_self_registers(&own.registers);
    for (own.index = own.pc = 1; own.pc; own.index++) {
        usp_frame frame;
        own.pc = own.index < count                                    ? (uintptr_t)pcs[own.index]
                 : count == TAKEN_AT_ONCE && find_frame(&own, &frame) ? (uintptr_t)frame.pc
                                                                      : 0;
        if (trace(&own, argument) != URC_NO_REASON)
            return URC_FATAL_PHASE1_ERROR;
    }
    return URC_END_OF_STACK;
}

typedef int (*backtrace_function)(trace_function trace, void *argument);

static backtrace_function find_real_backtrace(const void *caller) {
    static original real = {.name = "_Unwind_Backtrace"};
    return (backtrace_function)find_original(&real, caller);
}

EXPORTED int _Unwind_Backtrace(trace_function trace, void *argument);

int _Unwind_Backtrace(trace_function trace, void *argument) {
    backtrace_function real = has_registered_frames ? find_real_backtrace(CALLER()) : NULL;
    return (real ? real : trace_frames)(trace, argument);
}

static original real_get_ip = {.name = "_Unwind_GetIP"}, real_get_cfa = {.name = "_Unwind_GetCFA"};

static uintptr_t call(original *function, const void *caller, void *context, uintptr_t argument) {
    accessor real = (accessor)find_original(function, caller);
    return real ? real(context, argument) : 0;
}

typedef struct {
    original *function;
    const void *caller;
    usp_frame frame;
    uintptr_t argument, answer;
} question;

static int ask_at_same_frame(void *context, void *argument) {
    question *asked = argument;
    if (call(&real_get_ip, asked->caller, context, 0) != asked->frame.pc ||
        call(&real_get_cfa, asked->caller, context, 0) < asked->frame.sp)
        return URC_NO_REASON;
    asked->answer = call(asked->function, asked->caller, context, asked->argument);
    return URC_END_OF_STACK;
}

/* What we do not know about a frame, the original finds with a walk of its own. */
static uintptr_t forward(original *function, const void *caller, void *context,
                         uintptr_t argument) {
    if (!is_ours(context))
        return call(function, caller, context, argument);
    question asked = {function, caller, .argument = argument};
    backtrace_function walk = find_real_backtrace(caller);
    if (walk && find_frame(context, &asked.frame))
        walk(ask_at_same_frame, &asked);
    return asked.answer;
}

#define DEFINE(name, ...) \
    EXPORTED uintptr_t name(__VA_ARGS__); \
    uintptr_t name(__VA_ARGS__)

DEFINE(_Unwind_GetIP, own_context *context) {
    return is_ours(context) ? context->pc : call(&real_get_ip, CALLER(), context, 0);
}

DEFINE(_Unwind_GetIPInfo, own_context *context, int *is_interrupted) {
    static original real = {.name = "_Unwind_GetIPInfo"};
    if (!is_ours(context))
        return call(&real, CALLER(), context, (uintptr_t)is_interrupted);
    usp_frame frame;
    *is_interrupted = find_frame(context, &frame) && !(frame.flags & USP_FRAME_AFTER_CALL);
    return context->pc;
}

/* That is the callee's CFA, and so this frame's sp. */
DEFINE(_Unwind_GetCFA, own_context *context) {
    usp_frame frame;
    if (!is_ours(context))
        return call(&real_get_cfa, CALLER(), context, 0);
    return find_frame(context, &frame) ? (uintptr_t)frame.sp : 0;
}

#define FORWARD(function) \
    DEFINE(function, void *context, uintptr_t argument) { \
        static original real = {.name = #function}; \
        return forward(&real, CALLER(), context, argument); \
    }

FORWARD(_Unwind_GetDataRelBase)
FORWARD(_Unwind_GetGR)
FORWARD(_Unwind_GetLanguageSpecificData)
FORWARD(_Unwind_GetRegionStart)
FORWARD(_Unwind_GetTextRelBase)

/* NOLINTEND(*-reserved-identifier, cert-dcl*) */

#endif
