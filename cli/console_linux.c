#include "console.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The write then fails. Unlike SIG_IGN, a handler is not passed on to a recorded command. */
static void on_size_limit(int number) {
    (void)number;
}

char **start_console(int count, char **words) {
    (void)count;
    struct sigaction before;
    if (sigaction(SIGXFSZ, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = on_size_limit}, NULL);
    return words;
}

bool is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

bool redirect_output(const char *path) {
    return freopen(path, "w", stdout) != NULL;
}

path_kind kind_of_path(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return errno == EOVERFLOW ? PATH_OTHER : PATH_ABSENT;
    if (S_ISDIR(facts.st_mode))
        return PATH_FOLDER;
    return S_ISREG(facts.st_mode) && access(path, W_OK) == 0 ? PATH_WRITABLE_FILE : PATH_OTHER;
}

bool are_one_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

typedef struct {
    usp_task_fn run;
    void *task;
} job;

static void *run_job(void *context) {
    job own = *(job *)context;
    free(context);
    own.run(own.task);
    return NULL;
}

void take_heap_at_once(void) {
#ifdef M_TOP_PAD
    enum { HUGE_PAGE = 2 << 20 };
    static void *volatile skipped;
    if (!mallopt(M_ARENA_MAX, 1) || !mallopt(M_MMAP_THRESHOLD, 2 * HUGE_PAGE) ||
        !mallopt(M_TOP_PAD, 4 * HUGE_PAGE))
        return;
    /* The next block then begins where a huge page can. */
    uintptr_t start = (uintptr_t)(skipped = malloc(HUGE_PAGE / 2));
    size_t gap = HUGE_PAGE - start % HUGE_PAGE;
    free(skipped);
    if (start && madvise((void *)(start + gap), HUGE_PAGE, MADV_HUGEPAGE) == 0)
        skipped = malloc(gap);
#endif
}

void give_way(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

usp_status start_thread(void *unused, usp_task_fn run, void *task) {
    (void)unused;
    job *given = malloc(sizeof *given);
    if (given)
        *given = (job){run, task};
    pthread_t thread;
    if (!given || pthread_create(&thread, NULL, run_job, given) != 0) {
        free(given);
        return USP_ERROR_NO_MEMORY;
    }
    pthread_detach(thread);
    return USP_OK;
}
