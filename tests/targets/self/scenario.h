/* Scenarios in which a process walks itself. Each runs in a process of its own, and needs nothing
 * but the C library, so that it can be cross-compiled. glibc's backtrace is the peer. */
#ifndef TESTS_TARGETS_SELF_SCENARIO_H
#define TESTS_TARGETS_SELF_SCENARIO_H

#include "../../support/check.h"

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

#ifdef __arm__ /* Without the Thumb bit. */
#define RETURN_ADDRESS() ((void *)((uintptr_t)__builtin_return_address(0) & ~1U))
#else
#define RETURN_ADDRESS() __builtin_return_address(0)
#endif

enum { DEEPEST = 512 };

/* Where compilers write no tables by default, the C library has few. The peer stops short there. */
#if defined(__arm__) || defined(__riscv)
enum { LIBC_HAS_TABLES = 0 };
#else
enum { LIBC_HAS_TABLES = 1 };
#endif

/* Walks with a backtrace, with a cold cursor and with the peer, and checks that all three agree. */
void check_stack(void);

/* Analyses the code on this stack, if the C library needs that. */
void prepare_stack(void);

/* Calls `then` under `depth` more frames. */
void descend(int depth, void (*then)(void));

bool contains(void *const *pcs, size_t count, const void *pc);

/* Loads one of the plugins that the test built. */
void *load_plugin(const char *name);
typedef void (*plugin_fn)(void (*then)(void));

/* Counts the calls to the allocator that this thread makes while it is set. */
extern _Thread_local volatile bool forbids_allocation;
extern _Atomic int forbidden_allocations;

void scenario_plain(void), scenario_random(void), scenario_coroutine(void), scenario_fork(void),
    scenario_cloned(void), scenario_copy(void), scenario_descriptors(void), scenario_corrupt(void),
    scenario_seccomp(void);
void scenario_signals(void), scenario_wild_call(void), scenario_small_stack(void),
    scenario_storm(void), scenario_overflow(void);
void scenario_constructor(void), scenario_replaced(void), scenario_prepared(void),
    scenario_refresh(void), scenario_range_in_library(void), scenario_forged(void);
void scenario_adjoining(void), scenario_jumped_out(void), scenario_stalled(void),
    scenario_located_late(void);

#endif
