#include "base/os.h"

#include "base/out_of_memory.h"

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *usp_pages_alloc(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return usp_note_allocation(pages == MAP_FAILED ? NULL : pages);
}

void *usp_sparse_pages_alloc(size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    void *pages = usp_pages_alloc(size);
    if (pages && size >= HUGE_PAGE)
        madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

void usp_pages_free(void *pages, size_t size) {
    /* ThreadSanitizer forgets only whole pages, and would see races with a library loaded there. */
    enum { SMALLEST_PAGE = 4096 };
    if (pages)
        munmap(pages, (size + SMALLEST_PAGE - 1) / SMALLEST_PAGE * SMALLEST_PAGE);
}

/* A futex rather than a pthread mutex, so that a forked child can reset it by storing zero. */
enum { UNLOCKED, LOCKED, CONTENDED };
enum { FUTEX_PRIVATE_WAIT = 128, FUTEX_PRIVATE_WAKE = 129 };

void usp_mutex_lock(usp_mutex *mutex) {
    uint32_t expected = UNLOCKED;
    if (atomic_compare_exchange_strong(mutex->state, &expected, LOCKED))
        return;
    while (atomic_exchange(mutex->state, CONTENDED) != UNLOCKED)
        syscall(SYS_futex, mutex->state, FUTEX_PRIVATE_WAIT, CONTENDED, NULL);
}

void usp_mutex_unlock(usp_mutex *mutex) {
    if (atomic_exchange(mutex->state, UNLOCKED) == CONTENDED)
        syscall(SYS_futex, mutex->state, FUTEX_PRIVATE_WAKE, 1);
}

uintptr_t usp_thread_handle(void) {
    return (uintptr_t)pthread_self();
}

uint64_t usp_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void usp_back_off(unsigned attempt) {
    if (attempt < 8) {
        sched_yield();
        return;
    }
    struct timespec pause = {.tv_nsec = attempt < 32 ? 20000 : 1000000};
    nanosleep(&pause, NULL);
}

usp_span usp_own_vdso(void) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return (usp_span){0};
    /* The kernel maps the whole file, which ends with its section headers. */
    return (usp_span){(const uint8_t *)header,
                      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}
