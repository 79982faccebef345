/* first LIBRARY: the first stack of a process that has a large library loaded, init included. */
#define UNW_LOCAL_ONLY

#include "measure.h"

#include <dlfcn.h>
#include <libunwind.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

/* In a new process: writes its time to standard output. Afterwards the other walker must agree,
 * but for the call's own address. */
static int take_first_stack(const char *library, bool is_ours) {
    void *pcs[16], *others[16];
    require(dlopen(library, RTLD_NOW), "the library loads");
    double start = now_ns();
    size_t count = !is_ours                    ? (size_t)unw_backtrace(pcs, 16)
                   : usp_self_init() == USP_OK ? usp_backtrace(pcs, 16)
                                               : 0;
    double microseconds = (now_ns() - start) / 1000;
    size_t other_count = is_ours                     ? (size_t)unw_backtrace(others, 16)
                         : usp_self_init() == USP_OK ? usp_backtrace(others, 16)
                                                     : 0;
    require(count >= 4 && count == other_count &&
                memcmp((void *)(pcs + 1), (void *)(others + 1), (count - 1) * sizeof *pcs) == 0,
            "both give the same frames");
    return write(STDOUT_FILENO, &microseconds, sizeof microseconds) < 0;
}

static void race(const char *title, char *library) {
    series results[] = {{.name = "usp_self_init, usp_backtrace"},
                        {.name = "libunwind unw_backtrace"}};
    int ends[2], status;
    require(pipe(ends) == 0, "there is a pipe");
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        if (fork() == 0) {
            dup2(ends[1], STDOUT_FILENO);
            execl("/proc/self/exe", "first", library, turn % 2 ? "theirs" : "ours", NULL);
            _exit(1);
        }
        require(wait(&status) > 0 && status == 0 &&
                    read(ends[0], &results[turn % 2].times[turn / 2], sizeof(double)) > 0,
                "both walk to the entry point");
    }
    print_results(title, "microseconds", results, 2);
}

int main(int count, char **words) {
    require(count >= 2, "a library is named");
    if (count == 3)
        return take_first_stack(words[1], *words[2] == 'o');
    /* unspool binds its symbols as it loads, before the clock starts, so libunwind may too. */
    setenv("LD_BIND_NOW", "1", 1);
    race("The first stack, with libLLVM opened", words[1]);
    setenv("LD_PRELOAD", words[1], 1);
    race("The first stack, with libLLVM loaded at start-up", words[1]);
    return 0;
}
