/* suspend.exe COUNT: threads that allocate in a loop are suspended and walked in place. A walker
 * that took the heap's lock would soon wait for a thread that it holds suspended. */
#include "check.h"

enum { THREADS = 16 };

static void *volatile landmarks[THREADS];
static void *volatile kept;

NOINLINE static void allocate(void *volatile *landmark) {
    *landmark = __builtin_return_address(0);
    for (size_t size = 1; *landmark; size = size % 4000 + 7) {
        void *block = kept = malloc(size);
        free(block);
    }
}

static DWORD WINAPI work(void *landmark) {
    allocate(landmark);
    return 1;
}

static size_t walk_suspended(HANDLE thread, void **pcs, size_t capacity, usp_stop *stop) {
    CONTEXT context = {.ContextFlags = CONTEXT_FULL};
    CHECK(SuspendThread(thread) != (DWORD)-1 && GetThreadContext(thread, &context));
    size_t count = usp_backtrace_from(&context, pcs, capacity, stop);
    ResumeThread(thread);
    return count;
}

/* Wine now and then stops a thread in its own Unix code, on the way into a system call. That is in
 * no Windows module, and the walk must say so. */
static int is_stopped_outside_windows(void *const *pcs, size_t count, const usp_stop *stop) {
    MEMORY_BASIC_INFORMATION region = {0};
    if (count != 1 || stop->reason != USP_STOP_NO_MODULE)
        return 0;
    VirtualQuery(pcs[0], &region, sizeof region);
    return region.Type != MEM_IMAGE;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && usp_self_init() == USP_OK);
    /* Whatever may use the heap comes before the first suspension. */
    int walks = atoi(argv[1]), outside = 0;
    HANDLE threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = CreateThread(NULL, 0, work, (void *)&landmarks[i], 0, NULL);
        while (!landmarks[i])
            Sleep(1);
    }
    for (int i = 0; i < THREADS; i++)
        SuspendThread(threads[i]);
    /* A thread stops only once it is scheduled, so 16 busy ones on a few cores would make each
     * suspension take many milliseconds. They run two at a time; the rest wait wherever they were
     * stopped, perhaps with the heap's lock. */
    ResumeThread(threads[0]);
    for (int i = 0; i < walks; i++) {
        void *pcs[64];
        usp_stop stop;
        HANDLE thread = threads[i % THREADS];
        ResumeThread(threads[(i + 1) % THREADS]);
        size_t count = walk_suspended(thread, pcs, 64, &stop);
        if (is_stopped_outside_windows(pcs, count, &stop) && ++outside <= walks / 100) {
            SuspendThread(thread);
            continue;
        }
        /* Reporting a failure allocates. */
        int is_whole =
            stop.reason == USP_STOP_COMPLETE && holds(pcs, count, landmarks[i % THREADS]);
        for (int other = 0; !is_whole && other < THREADS; other++)
            ResumeThread(threads[other]);
        check_walk(pcs, count, &stop, landmarks[i % THREADS]);
        SuspendThread(thread);
    }
    TerminateProcess(GetCurrentProcess(), 0);
}
