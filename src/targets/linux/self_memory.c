#include "targets/linux/self_memory.h"

#include "targets/self.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Every page size is a multiple of this. */
enum { PAGE = 4096 };

/* What is known of one thread's stack, in one word: how many pages below its base are mapped,
 * whether that is all of it, and whose stack it is. */
enum {
    PAGES_BITS = 22,
    IS_ALL = 1 << PAGES_BITS,
    OWNER_SHIFT = PAGES_BITS + 1,
    KNOWN_STACKS = 4096
};

enum { ID_BITS = 22 };

static struct {
    uint32_t main_thread; /* 0 in the child of a fork by another thread. */
    uint64_t main_stack_base;
    uint64_t main_stack_reach; /* The kernel maps nothing else this far below the base. */
    _Atomic uint64_t stacks[KNOWN_STACKS];
} memory;

static uint32_t id_of(pthread_t thread) {
    /* A thread's CPU clock is named after its id, which the C library has at hand. Unlike gettid
     * this makes no system call, and unlike a thread-local variable it never allocates. */
    clockid_t clock = 0;
    pthread_getcpuclockid(thread, &clock);
    return ~(uint32_t)clock >> 3;
}

/* An id can be used again, and so can a descriptor, but hardly both at once. */
USP_HOT uint64_t usp_host_thread(void) {
    pthread_t descriptor = pthread_self();
    return (uint64_t)(uintptr_t)descriptor >> 6 << ID_BITS | id_of(descriptor);
}

void usp_linux_start_memory(void) {
    enum { LEAST_GAP = 128 << 20 };
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    memory.main_stack_reach = usp_max(limit.rlim_cur, LEAST_GAP);
    memory.main_thread = (uint32_t)getpid();
    /* The kernel puts these bytes above the first frame. */
    memory.main_stack_base = getauxval(AT_RANDOM) & ~(uint64_t)15;
}

static _Atomic(pthread_t) main_thread_handle;

void usp_linux_memory_before_fork(void) {
    if (id_of(pthread_self()) == memory.main_thread)
        atomic_store(&main_thread_handle, pthread_self());
}

void usp_linux_memory_after_fork(void) {
    bool was_main = pthread_equal(atomic_load(&main_thread_handle), pthread_self());
    memory.main_thread = was_main ? id_of(pthread_self()) : 0;
}

bool usp_linux_is_readable(uint64_t address) {
    /* The kernel reads the new signal mask before it looks at the invalid action, and no seccomp
     * filter can deny this call and leave a working C library. */
    enum { NO_SUCH_ACTION = -1, MASK_SIZE = 8 };
    if (address < PAGE || address != (uintptr_t)address)
        return false;
    int saved = errno;
    syscall(SYS_rt_sigprocmask, NO_SUCH_ACTION, (uintptr_t)address & ~(uintptr_t)7, NULL,
            MASK_SIZE);
    bool is_readable = errno == EINVAL;
    errno = saved;
    return is_readable;
}

bool usp_linux_holds(uint64_t address, uint32_t value) {
    /* Asked to move no waiters from one futex to another, the kernel only compares. */
    static uint32_t unused;
    int saved = errno;
    bool holds = syscall(SYS_futex, (uintptr_t)address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused,
                         value) == 0;
    errno = saved;
    return holds;
}

size_t usp_linux_read(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    size_t done = 0;
    while (done < size && usp_linux_is_readable(address + done)) {
        size_t part = usp_clamp(PAGE - (address + done) % PAGE, size - done);
        usp_copy_unchecked((uint8_t *)buffer + done, (const void *)(uintptr_t)(address + done),
                           part);
        done += part;
    }
    return done;
}

usp_protection usp_linux_protection(void *context, uint64_t address) {
    (void)context;
    return usp_linux_is_readable(address) ? USP_PROTECTION_UNKNOWN : USP_PROTECTION_NOT_EXECUTABLE;
}

/* A stack without a guard page may adjoin a coroutine's, which can be freed. glibc and musl note
 * the start and size of the stack's block side by side in the descriptor, at a place that differs
 * between versions. A pair that is mistaken for them can only make the stack seem shorter. */
static uint64_t lowest_address_of(pthread_t descriptor) {
    enum {
        DESCRIPTOR_SIZE = 2048,
        LEAST_STACK = 2 * PAGE,
        LARGEST_TLS = 16 << 20,
        WORD = sizeof(uintptr_t)
    };
    uint64_t base = (uintptr_t)descriptor, lowest = 0;
    for (uint64_t at = base; at < base + DESCRIPTOR_SIZE; at += WORD) {
        if ((at + WORD) % PAGE == 0 && !usp_linux_is_readable(at + WORD))
            break;
        uintptr_t pair[2];
        usp_copy_unchecked(pair, (const void *)(uintptr_t)at, sizeof pair);
        if (pair[0] > PAGE && pair[0] < base && base - pair[0] >= LEAST_STACK &&
            (uint64_t)pair[0] + pair[1] - base < LARGEST_TLS)
            lowest = usp_max(lowest, pair[0]);
    }
    return lowest;
}

/* The next two learn more of a thread's stack, down to `sp` if that is part of it. The part above
 * an sp that the thread has had stays mapped for as long as the thread lives. */

static USP_NOINLINE uint64_t explore_thread(uint64_t known, pthread_t descriptor, uint64_t top,
                                            uint64_t sp) {
    uint64_t lowest = lowest_address_of(descriptor);
    for (uint64_t start = top - known % IS_ALL * PAGE; start > sp; start -= PAGE, known++)
        if (start <= lowest || !usp_linux_is_readable(start - PAGE))
            return known | IS_ALL;
    return known;
}

/* Upward, since a probe below the main thread's stack would make the kernel grow it. */
static USP_NOINLINE uint64_t explore_main_thread(uint64_t known, uint64_t top, uint64_t sp) {
    uint64_t lowest = sp - sp % PAGE, start = top - known % IS_ALL * PAGE;
    if (top - sp > memory.main_stack_reach)
        return known;
    for (uint64_t page = lowest; page < start; page += PAGE)
        if (!usp_linux_is_readable(page))
            return known;
    return known + (start - lowest) / PAGE;
}

/* A coroutine's or signal stack: nothing about it can be remembered, since it may be freed. */
static USP_NOINLINE void open_other_stack(uint64_t sp, bool is_own_frame, usp_stack *stack) {
    uint64_t page = sp - sp % PAGE;
    *stack = (usp_stack){sp, sp, NULL, .can_grow = false};
    if (is_own_frame || usp_linux_is_readable(page))
        *stack = (usp_stack){page, page + PAGE, (const uint8_t *)(uintptr_t)page, .can_grow = true};
}

void usp_linux_open_stack(uint64_t sp, bool is_own_frame, usp_stack *stack) {
    /* glibc and musl keep a thread's descriptor at the base of its stack. */
    pthread_t descriptor = pthread_self();
    uint32_t thread = id_of(descriptor);
    uint64_t base = thread == memory.main_thread ? memory.main_stack_base : (uintptr_t)descriptor;
    uint64_t top = usp_align_up(base, PAGE);
    uint64_t owner = (uint64_t)thread << 19 | (base >> 12) % (1 << 19);
    _Atomic uint64_t *slot = &memory.stacks[thread % KNOWN_STACKS];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    if (USP_UNLIKELY(known >> OWNER_SHIFT != owner))
        known = owner << OWNER_SHIFT;
    if (USP_UNLIKELY(sp < top - known % IS_ALL * PAGE) && !(known & IS_ALL) &&
        (top - sp) / PAGE < IS_ALL - 1) {
        known = thread == memory.main_thread ? explore_main_thread(known, top, sp)
                                             : explore_thread(known, descriptor, top, sp);
        atomic_store_explicit(slot, known, memory_order_relaxed);
    }
    uint64_t start = top - known % IS_ALL * PAGE;
    if (sp < start || sp >= base)
        open_other_stack(sp, is_own_frame, stack);
    else
        *stack = (usp_stack){start, base, (const uint8_t *)(uintptr_t)start, .is_whole = true,
                             .is_lasting = true};
}

bool usp_linux_grow_stack(usp_stack *stack, uint64_t end) {
    enum { LONGEST_STRIDE = 16 * PAGE };
    if (end - stack->end > LONGEST_STRIDE)
        return false;
    while (stack->end < end && usp_linux_is_readable(stack->end))
        stack->end += PAGE;
    return stack->end >= end;
}
