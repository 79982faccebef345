/* A profiler inside a Windows program: one thread suspends another, and walks a copy of its stack.
 */
#include "print_counts.h"
#include "workload.h"

#include <windows.h>

static _Atomic uint64_t counts[MAX_STACKS + 1];

static DWORD WINAPI worker(void *unused) {
    (void)unused;
    work_for_a_second();
    return 0;
}

int main(void) {
    usp_stack_table *stacks;
    usp_stack_table_options room = {.size = sizeof room, .max_stacks = MAX_STACKS};
    if (usp_self_init() != USP_OK || usp_stack_table_create(&room, &stacks, NULL) != USP_OK)
        return 1;
    HANDLE thread = CreateThread(NULL, 0, worker, NULL, 0, NULL);
    while (WaitForSingleObject(thread, 1) == WAIT_TIMEOUT) {
        /* The thread runs again before the walk, so it cannot hold a lock that the walk needs. */
        void *pcs[MAX_DEPTH];
        size_t depth = usp_backtrace_thread(thread, pcs, MAX_DEPTH, NULL);
        if (depth)
            counts[usp_stack_table_intern_pointers(stacks, pcs, depth)]++;
    }
    return print_counts(stdout, stacks, counts, 0);
}
