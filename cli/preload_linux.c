/* Starting a program with one of unspool's libraries in it. */
#include "console.h"
#include "output.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It lies beside the command in a build, and in the prefix's library folder once installed. A
 * repaired wheel has the command in lib/python3.N/site-packages/unspool.scripts. */
static bool find_library(const char *name, char path[PATH_MAX]) {
    static const char *const folders[] = {".", USP_LIBDIR_FROM_BINDIR, "../lib", "../../.."};
    char own[PATH_MAX], tried[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", own))
        return false;
    *strrchr(own, '/') = 0;
    for (size_t i = 0; i < COUNT(folders); i++) {
        (void)snprintf(tried, sizeof tried, "%s/%s/%s", own, folders[i], name);
        if (realpath(tried, path))
            return true;
    }
    return false;
}

const char *find_heap_library(void) {
    static char path[PATH_MAX];
    return find_library("libunspool-heap.so", path) ? path : NULL;
}

static int fail(int status, const char *subject, const char *problem) {
    char message[PATH_MAX + 256];
    (void)snprintf(message, sizeof message, "%s: %s", subject, problem);
    report_error(message);
    return status;
}

static bool append_to(const char *variable, const char *item) {
    const char *others = getenv(variable);
    char *list;
    if (asprintf(&list, "%s%s%s", others ? others : "", others ? ":" : "", item) < 0)
        return false;
    bool is_set = setenv(variable, list, 1) == 0;
    free(list);
    return is_set;
}

int become_preloaded(const char *library, const word_list *program) {
    enum { CANNOT_RUN = 126, NOT_FOUND = 127 }; /* As a shell's. */
    char path[PATH_MAX];
    if (!find_library(library, path))
        return fail(EXIT_FAILED, library, "it is not installed with this copy of the command");
    if (strpbrk(path, " :"))
        return fail(EXIT_FAILED, path, "LD_PRELOAD cannot hold a path with a space or a colon");
    char **words = (char **)calloc(program->count + 1, sizeof(char *));
    /* AddressSanitizer would refuse to start behind any preloaded library. */
    if (words && append_to("LD_PRELOAD", path) &&
        append_to("ASAN_OPTIONS", "verify_asan_link_order=0")) {
        memcpy((void *)words, (const void *)program->items, program->count * sizeof(char *));
        execvp(words[0], words);
    }
    int problem = errno;
    free((void *)words);
    return fail(problem == ENOENT ? NOT_FOUND : CANNOT_RUN, program->items[0], strerror(problem));
}
