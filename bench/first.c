/* first LIBRARY: the first stack of a process that has a large library loaded, init included. */
#define UNW_LOCAL_ONLY

#include "measure.h"

#include <dlfcn.h>
#include <libunwind.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/unspool.h>

int main(int count, char **words) {
    require(count == 2 && dlopen(words[1], RTLD_NOW), "the library loads");
    series *results =
        mmap(NULL, 2 * sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    results[0].name = "usp_self_init, usp_backtrace";
    results[1].name = "libunwind unw_backtrace";
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        int status;
        if (fork() == 0) {
            void *pcs[16];
            double start = now_ns();
            bool has_frames = turn % 2 ? unw_backtrace(pcs, 16) == 4
                                       : usp_self_init() == USP_OK && usp_backtrace(pcs, 16) == 4;
            results[turn % 2].times[turn / 2] = (now_ns() - start) / 1000;
            _exit(!has_frames);
        }
        require(wait(&status) > 0 && status == 0, "both find four frames");
    }
    print_results("The first stack, with libLLVM loaded", "microseconds", results, 2);
    return 0;
}
