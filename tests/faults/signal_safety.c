/* signal_safety PLUGIN: what is async-signal-safe keeps errno, and survives another walk at any of
 * its instructions. */
#include "subjects/trace.h"
#include "support/check.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { DEEPEST = 64 };

#define KEEPS_ERRNO(call) \
    do { \
        errno = EDOM; \
        (void)(call); \
        CHECK(errno == EDOM); \
    } while (0)

static usp_stack_table *stacks;

/* Each system call that probes memory fails here, or succeeds by way of an error. */
static void check_errno_at(uint64_t pc, uint64_t sp) {
    usp_space *space = usp_self_space();
    usp_registers registers;
    usp_self_registers(&registers);
    usp_registers_set_frame(&registers, pc, sp, sp);
    static uint8_t copy[1 << 14];
    uint64_t pcs[DEEPEST];
    usp_sample_frame frame;
    usp_walk_options options = {.size = sizeof options};
    usp_cursor cursor;
    KEEPS_ERRNO(usp_space_read(space, sp, copy, sizeof copy));
    KEEPS_ERRNO(usp_walk(space, &registers, &options, pcs, DEEPEST, NULL));
    KEEPS_ERRNO(usp_cursor_init(&cursor, space, &registers, &options));
    KEEPS_ERRNO(usp_cursor_step(&cursor));
    KEEPS_ERRNO(usp_self_copy_stack(&registers, copy, sizeof copy, &options));
    KEEPS_ERRNO(usp_walk(space, &registers, &options, pcs, DEEPEST, NULL));
    KEEPS_ERRNO(usp_locate_frames(space, pcs, 1, 0, &frame));
    KEEPS_ERRNO(usp_stack_table_intern(stacks, pcs, 1));
}

static void check_errno(traced_fn in_plugin) {
    enum { PAGE = 1 << 16 };
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + PAGE, PAGE, PROT_NONE);
    munmap(pages + 2 * PAGE, PAGE);
    uintptr_t base = (uintptr_t)pages, here = (uintptr_t)__builtin_frame_address(0);
    uint64_t places[] = {
        0,    base,  base + PAGE - 8,        base + PAGE,          base + 2 * PAGE,
        here, ~15UL, (uintptr_t)check_errno, (uintptr_t)in_plugin, here - (7 << 20)};
    for (size_t i = 0; i < COUNT(places) * COUNT(places); i++)
        check_errno_at(places[i / COUNT(places)], places[i % COUNT(places)]);
}

#if defined(__x86_64__)
enum { TRAP_FLAG = 0x100 };
static trace own;
static size_t frames_above;
static volatile size_t steps;
static volatile bool is_stepping;

static void on_step(int signal, siginfo_t *info, void *context) {
    (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    void *pcs[DEEPEST];
    usp_stop stop;
    size_t count, stored;
    KEEPS_ERRNO(count = usp_backtrace_from(context, pcs, DEEPEST, &stop));
    CHECK(stop.reason == USP_STOP_COMPLETE && trace_matches(&own, pcs, count, frames_above));
    const uint64_t *kept =
        usp_stack_table_get(stacks, usp_stack_table_intern_pointers(stacks, pcs, count), &stored);
    CHECK(stored == count && memcmp(kept, pcs, count * sizeof *pcs) == 0);
    steps += signal == SIGTRAP;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    int saved = errno;
    on_step(signal, info, context);
    errno = saved;
}

KEEP static void walk_in_steps(void) {
    TRACE_ENTER(&own);
    void *pcs[DEEPEST];
    is_stepping = true;
    CHECK(raise(SIGUSR1) == 0);
    size_t count = usp_backtrace(pcs, DEEPEST);
    uint32_t id = usp_stack_table_intern_pointers(stacks, pcs, count);
    is_stepping = false;
    CHECK(count == 1 + own.depth + frames_above && trace_matches(&own, pcs, count, frames_above));
    CHECK(id && id == usp_stack_table_intern_pointers(stacks, pcs, count));
    TRACE_LEAVE(&own);
}

KEEP static void descend(int depth, traced_fn enter) {
    TRACE_ENTER(&own);
    if (depth)
        descend(depth - 1, enter);
    else
        enter(&own, walk_in_steps);
    TRACE_LEAVE(&own);
}

/* Cold, then along a trail that fits, then along ones that fit in part. */
KEEP static void check_reentry(traced_fn enter) {
    void *pcs[DEEPEST];
    frames_above = usp_backtrace(pcs, DEEPEST) - 1;
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    static const int depths[] = {3, 3, 3, 9, 1};
    for (size_t i = 0; i < COUNT(depths); i++)
        descend(depths[i], enter);
    printf("%zu nested walks\n", steps);
    CHECK(steps > 1000);
}
#endif

int main(int count, char **words) {
    CHECK(count == 2 && usp_self_init() == USP_OK);
    CHECK(usp_stack_table_create(NULL, &stacks, NULL) == USP_OK);
    traced_fn enter = (traced_fn)dlsym(dlopen(words[1], RTLD_NOW), "enter");
#if defined(__x86_64__)
    check_reentry(enter);
#endif
    check_errno(enter);
    return 0;
}
