/* Another thread of this process, walked from a copy of its stack. */
#include "targets/self.h"
#include "unwind/backtrace.h"

#include <unspool/windows.h>
#include <windows.h>

/* Returns the pages that hold the copy, which take no lock of the heap's; NULL on failure. */
static void *copy_thread(HANDLE thread, usp_registers *registers, usp_walk_options *options) {
    if (SuspendThread(thread) == (DWORD)-1)
        return NULL;
    CONTEXT context = {.ContextFlags = CONTEXT_FULL};
    void *copy = NULL;
    if (GetThreadContext(thread, &context)) {
        usp_stack stack;
        usp_self_context_registers(&context, registers);
        usp_this_host.open_stack(registers->value[usp_arch_for(registers->cpu)->sp], false, &stack);
        size_t size = (size_t)(stack.end - stack.start);
        copy = usp_pages_alloc(size + 1);
        if (copy && size)
            usp_self_copy_stack(registers, copy, size, options);
    }
    ResumeThread(thread);
    return copy;
}

size_t usp_backtrace_thread(void *thread, void **pcs, size_t capacity, usp_stop *stop) {
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options,
                                .flags = USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN};
    DWORD id = GetThreadId(thread);
    bool is_other =
        id != GetCurrentThreadId() && GetProcessIdOfThread(thread) == GetCurrentProcessId();
    void *copy = id && is_other ? copy_thread(thread, &registers, &options) : NULL;
    if (!copy) {
        if (stop)
            *stop = (usp_stop){.reason = USP_STOP_MEMORY_UNREADABLE,
                               .cause = "the handle is not to another thread of this process that "
                                        "may be suspended and read"};
        return 0;
    }
    /* The thread runs on and may unload a DLL, so none is to be read where it is mapped. */
    (void)usp_self_refresh(NULL);
    size_t count = usp_walk_into(usp_self_space(), &registers, &options, (void *)pcs, sizeof *pcs,
                                 capacity, stop);
    usp_pages_free(copy, (size_t)options.stack_size + 1);
    return count;
}
