/* preload DLL COMMAND_LINE: runs a program whose main thread loads DLL first, as with LD_PRELOAD.
 */
#include <stdio.h>
#include <string.h>
#include <windows.h>

static int fail(const char *action) {
    fprintf(stderr, "preload: cannot %s: error %lu\n", action, GetLastError());
    return 1;
}

/* The program's exit kills the sampling thread, perhaps just after that has suspended it. */
static void wait_for_exit(const PROCESS_INFORMATION *child) {
    HANDLE sampling = NULL;
    while (WaitForSingleObject(child->hProcess, 50) == WAIT_TIMEOUT) {
        if (!sampling)
            sampling = OpenMutexA(SYNCHRONIZE, FALSE, "sampling");
        if (sampling && WaitForSingleObject(sampling, 0) == WAIT_ABANDONED)
            ResumeThread(child->hThread);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: preload DLL COMMAND_LINE\n", stderr);
        return 2;
    }
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    if (!CreateProcessA(NULL, argv[2], NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &startup,
                        &child))
        return fail("start the program");

    /* kernel32 is at one address in every process, and a queued call runs before the entry. */
    size_t size = strlen(argv[1]) + 1;
    void *path = VirtualAllocEx(child.hProcess, NULL, size, MEM_COMMIT, PAGE_READWRITE);
    PAPCFUNC load = (PAPCFUNC)(void (*)(void))LoadLibraryA;
    if (!path || !WriteProcessMemory(child.hProcess, path, argv[1], size, NULL) ||
        !QueueUserAPC(load, child.hThread, (ULONG_PTR)path)) {
        int status = fail("load the DLL");
        TerminateProcess(child.hProcess, 1);
        return status;
    }
    ResumeThread(child.hThread);
    wait_for_exit(&child);
    DWORD status;
    return GetExitCodeProcess(child.hProcess, &status) ? (int)status : fail("get the exit status");
}
