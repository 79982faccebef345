/* stop PID: the least that a tracer can do. It stops each thread, takes its registers and lets it
 * go, and reads no stack and prints nothing. */
#include "measure.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

int main(int count, char **words) {
    static pid_t threads[4096];
    size_t found = 0;
    char path[64];
    require(count == 2, "a process is named");
    (void)snprintf(path, sizeof path, "/proc/%s/task", words[1]);
    DIR *folder = opendir(path);
    require(folder, "the process exists");
    for (const struct dirent *entry; found < 4096 && (entry = readdir(folder));) {
        threads[found] = (pid_t)strtol(entry->d_name, NULL, 10);
        if (threads[found] && ptrace(PTRACE_SEIZE, threads[found], NULL, NULL) == 0)
            ptrace(PTRACE_INTERRUPT, threads[found++], NULL, NULL);
    }
    require(found, "the process can be traced");
    for (size_t i = 0; i < found; i++) {
        struct user_regs_struct registers;
        waitpid(threads[i], NULL, __WALL);
        require(ptrace(PTRACE_GETREGS, threads[i], NULL, &registers) == 0, "each thread stops");
    }
    for (size_t i = 0; i < found; i++)
        ptrace(PTRACE_DETACH, threads[i], NULL, NULL);
    closedir(folder);
    return 0;
}
