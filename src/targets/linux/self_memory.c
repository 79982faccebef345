#include "targets/linux/self_memory.h"

#include "targets/self.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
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
    uint64_t page_size;
    atomic_bool avoids_readv;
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
uint64_t usp_host_thread(void) {
    pthread_t descriptor = pthread_self();
    return (uint64_t)(uintptr_t)descriptor >> 6 << ID_BITS | id_of(descriptor);
}

void usp_linux_start_memory(uint32_t flags) {
    memory.main_thread = (uint32_t)getpid();
    /* The kernel puts these bytes above the first frame. */
    memory.main_stack_base = getauxval(AT_RANDOM) & ~(uint64_t)15;
    memory.page_size = getauxval(AT_PAGESZ);
    atomic_store(&memory.avoids_readv, flags & USP_SELF_NO_PROCESS_VM_READV);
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

/* Unlike process_vm_readv, this can lose a race with another thread's munmap. */
static size_t probe_and_copy(uint64_t address, uint8_t *buffer, size_t size) {
    size_t done = 0;
    while (done < size && usp_linux_is_readable(address + done)) {
        size_t part = usp_clamp(PAGE - (address + done) % PAGE, size - done);
        usp_copy_unchecked(buffer + done, (const void *)(uintptr_t)(address + done), part);
        done += part;
    }
    return done;
}

size_t usp_linux_read(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    if (address != (uintptr_t)address)
        return 0;
    if (!atomic_load_explicit(&memory.avoids_readv, memory_order_relaxed)) {
        int saved = errno;
        struct iovec to = {buffer, size}, from = {(void *)(uintptr_t)address, size};
        long done = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1L, &from, 1L, 0L);
        bool is_refused = done < 0 && errno != EFAULT && errno != ENOMEM;
        errno = saved;
        if (!is_refused)
            return done < 0 ? 0 : (size_t)done;
        atomic_store(&memory.avoids_readv, true);
    }
    return probe_and_copy(address, buffer, size);
}

usp_protection usp_linux_protection(void *context, uint64_t address) {
    (void)context;
    return usp_linux_is_readable(address) ? USP_PROTECTION_UNKNOWN : USP_PROTECTION_NOT_EXECUTABLE;
}

static bool has_hole(uint64_t start, uint64_t end) {
    int saved = errno;
    start &= ~(memory.page_size - 1);
    bool fails = syscall(SYS_msync, (uintptr_t)start, (size_t)(end - start), MS_ASYNC) != 0;
    bool is_hole = fails && errno == ENOMEM;
    errno = saved;
    return is_hole;
}

/* Learns more of a thread's stack, from the base down to `sp` or to the guard page. The part above
 * an sp that the thread has had stays mapped for as long as the thread lives. */
static USP_NOINLINE uint64_t explore(uint64_t known, uint64_t top, uint64_t sp) {
    uint64_t pages = known % IS_ALL;
    /* Probing below the main thread's stack would make the kernel grow it. */
    if ((known & IS_ALL) || (top - sp) / PAGE >= IS_ALL - 1 || has_hole(sp, top - pages * PAGE))
        return known;
    for (; top - pages * PAGE > sp; pages++, known++)
        if (!usp_linux_is_readable(top - (pages + 1) * PAGE))
            return known | IS_ALL;
    return known;
}

/* A coroutine's or signal stack: nothing about it can be remembered, since it may be freed. */
static USP_NOINLINE void open_other_stack(uint64_t sp, usp_stack *stack) {
    uint64_t page = sp - sp % PAGE;
    *stack = (usp_stack){sp, sp, NULL, .can_grow = false};
    if (usp_linux_is_readable(page))
        *stack = (usp_stack){page, page + PAGE, (const uint8_t *)(uintptr_t)page, .can_grow = true};
}

void usp_linux_open_stack(uint64_t sp, usp_stack *stack) {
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
    if (USP_UNLIKELY(sp < top - known % IS_ALL * PAGE)) {
        known = explore(known, top, sp);
        atomic_store_explicit(slot, known, memory_order_relaxed);
    }
    uint64_t start = top - known % IS_ALL * PAGE;
    if (sp < start || sp >= base)
        open_other_stack(sp, stack);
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
