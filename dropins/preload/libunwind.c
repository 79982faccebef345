/* libunwind's local cursor. Ours lives in the caller's unw_cursor_t and serves the calls that take
 * a stack. Any other call first turns it into libunwind's own, at the same frame. */
#include "original.h"

#include <string.h>
#include <unspool/samples.h>

/* On these, libunwind numbers registers as we do, its context is a ucontext_t, and ours fits. */
#if defined(__x86_64__)
#define PREFIX(name) _ULx86_64_##name
#define PREFIX_TEXT "_ULx86_64_"
enum { LAST_REGISTER = USP_X86_64_RIP, PC = USP_X86_64_RIP, SP = USP_X86_64_RSP };
#elif defined(__aarch64__)
#define PREFIX(name) _ULaarch64_##name
#define PREFIX_TEXT "_ULaarch64_"
enum { LAST_REGISTER = USP_ARM64_PC, PC = USP_ARM64_PC, SP = USP_ARM64_SP };
#endif

#ifdef PREFIX

enum { UNW_EINVAL = 8, UNW_ENOINFO = 10, SMALLEST_CURSOR = 127 * 8 };

typedef struct {
    const void *seal;
    void *context; /* libunwind too needs it to outlive the cursor. */
    int flags;
    unsigned steps;
    usp_cursor cursor;
} local_cursor;

_Static_assert(sizeof(local_cursor) <= SMALLEST_CURSOR, "it must fit an unw_cursor_t");

static const char seal;

/* No function of libunwind's that takes a cursor has more than four other arguments. */
typedef int (*cursor_function)(void *cursor, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static original real_init = {.name = PREFIX_TEXT "init_local2"};
static original real_step = {.name = PREFIX_TEXT "step"};

static int call(original *function, const void *caller, void *cursor, uintptr_t a, uintptr_t b,
                uintptr_t c, uintptr_t d) {
    cursor_function real = (cursor_function)find_original(function, caller);
    return real ? real(cursor, a, b, c, d) : -UNW_EINVAL;
}

/* 0, or libunwind's error. A cursor that it cannot bring to the same frame stays ours. */
static int hand_over(local_cursor *own, const void *caller) {
    static original real_get_reg = {.name = PREFIX_TEXT "get_reg"};
    if (own->seal != &seal)
        return 0;
    local_cursor before = *own;
    usp_frame frame;
    usp_cursor_frame(&own->cursor, &frame);
    uint64_t pc = 0;
    int result =
        call(&real_init, caller, own, (uintptr_t)own->context, (uintptr_t)own->flags, 0, 0);
    for (unsigned i = 0; result >= 0 && i < before.steps; i++)
        result = call(&real_step, caller, own, 0, 0, 0, 0);
    if (result >= 0 && call(&real_get_reg, caller, own, PC, (uintptr_t)&pc, 0, 0) == 0 &&
        pc == frame.pc)
        return 0;
    *own = before;
    return result < 0 ? result : -UNW_ENOINFO;
}

static __attribute__((noinline)) int forward(original *function, const void *caller, void *cursor,
                                             uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
    int result = hand_over(cursor, caller);
    return result < 0 ? result : call(function, caller, cursor, a, b, c, d);
}

/* libunwind throws exceptions through these same functions, and looks into their cursors. */
static bool is_libunwind(const void *caller) {
    static const void *_Atomic known_client;
    if (caller == known_client)
        return false;
    usp_sample_frame frame;
    usp_module_info module = {.size = sizeof module, .name = ""};
    usp_locate_frames(usp_self_space(), &(uint64_t){(uintptr_t)caller}, 1, 0, &frame);
    if (frame.module)
        usp_module_describe(frame.module, &module);
    if (strncmp(module.name, "libunwind", strlen("libunwind")) == 0)
        return true;
    known_client = caller;
    return false;
}

/* The context may be a signal's. Taking its pc for an interrupted one is right in either case. */
static int init(local_cursor *own, void *context, int flags, const void *caller) {
    if (flags < 0 || flags > 1 || !is_ready() || is_libunwind(caller))
        return call(&real_init, caller, own, (uintptr_t)context, (uintptr_t)flags, 0, 0);
    usp_registers registers;
    usp_self_context_registers(context, &registers);
    own->seal = &seal;
    own->context = context;
    own->flags = flags;
    own->steps = 0;
    usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_NO_SCAN};
    return usp_cursor_init(&own->cursor, usp_self_space(), &registers, &options) ? -UNW_EINVAL : 0;
}

#define DEFINE(name, ...) \
    EXPORTED int PREFIX(name)(__VA_ARGS__); \
    int PREFIX(name)(__VA_ARGS__)

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*) */

DEFINE(init_local, local_cursor *own, void *context) {
    return init(own, context, 0, CALLER());
}

DEFINE(init_local2, local_cursor *own, void *context, int flags) {
    return init(own, context, flags, CALLER());
}

DEFINE(step, local_cursor *own) {
    if (own->seal != &seal)
        return call(&real_step, CALLER(), own, 0, 0, 0, 0);
    usp_stop_reason reason = usp_cursor_step(&own->cursor);
    own->steps += !reason;
    return !reason                                                     ? 1
           : reason == USP_STOP_COMPLETE || reason == USP_STOP_GUESSED ? 0
                                                                       : -UNW_ENOINFO;
}

DEFINE(get_reg, local_cursor *own, int number, uint64_t *value) {
    static original real = {.name = PREFIX_TEXT "get_reg"};
    if (own->seal == &seal && (number == PC || number == SP)) {
        usp_frame frame;
        usp_cursor_frame(&own->cursor, &frame);
        *value = number == PC ? frame.pc : frame.sp;
        return 0;
    }
    if (own->seal == &seal && number >= 0 && number <= LAST_REGISTER) {
        usp_registers registers;
        usp_cursor_registers(&own->cursor, &registers);
        if (registers.known >> number & 1) {
            *value = registers.value[number];
            return 0;
        }
    }
    return forward(&real, CALLER(), own, (uintptr_t)number, (uintptr_t)value, 0, 0);
}

#define FORWARD(function) \
    DEFINE(function, void *cursor, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) { \
        static original real = {.name = PREFIX_TEXT #function}; \
        return forward(&real, CALLER(), cursor, a, b, c, d); \
    }

FORWARD(apply_reg_state)
FORWARD(get_elf_filename)
FORWARD(get_fpreg)
FORWARD(get_proc_info)
FORWARD(get_proc_name)
FORWARD(get_save_loc)
FORWARD(is_plt_entry)
FORWARD(is_signal_frame)
FORWARD(reg_states_iterate)
FORWARD(resume)
FORWARD(set_reg)

/* Its value is not passed as a word. */
DEFINE(set_fpreg, void *cursor, int number, long double value) {
    static original real = {.name = PREFIX_TEXT "set_fpreg"};
    int (*set)(void *, int, long double) =
        (int (*)(void *, int, long double))find_original(&real, CALLER());
    int result = set ? hand_over(cursor, CALLER()) : -UNW_EINVAL;
    return result < 0 ? result : set(cursor, number, value);
}

/* NOLINTEND(*-reserved-identifier, cert-dcl*) */

#endif
