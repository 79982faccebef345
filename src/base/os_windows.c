#include "base/os.h"

#include "base/out_of_memory.h"

#include <windows.h>

void *usp_pages_alloc(size_t size) {
    return usp_note_allocation(VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void *usp_sparse_pages_alloc(size_t size) {
    return usp_pages_alloc(size);
}

void usp_pages_free(void *pages, size_t size) {
    (void)size;
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}

_Static_assert(sizeof(usp_mutex) >= sizeof(SRWLOCK), "a mutex holds an SRW lock");

void usp_mutex_lock(usp_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void usp_mutex_unlock(usp_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

uintptr_t usp_thread_handle(void) {
    return GetCurrentThreadId();
}

uint64_t usp_now_ns(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)now.QuadPart, per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * 1000000000 + ticks % per_second * 1000000000 / per_second;
}

void usp_back_off(unsigned attempt) {
    if (attempt < 32)
        SwitchToThread();
    else
        Sleep(1);
}

usp_span usp_own_vdso(void) {
    return (usp_span){0};
}
