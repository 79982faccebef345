/* soak SECONDS LOADS PLUGIN...: profiling signals, libraries and threads that come and go, for at
 * least so long and so many loads. Every stack is checked against the return addresses that its
 * functions noted, and against libgcc's walk. Prints a line of JSON for each tenth of the run. */
#include "subjects/trace.h"
#include "support/check.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, DEEPEST = 256, MOST_PLUGINS = 4 };

static struct plugin {
    char content[1 << 16];
    size_t size, id_at;
} plugins[MOST_PLUGINS];
static size_t plugin_count;

static atomic_ulong samples, nested, compared, incomplete, wrong, loads, threads;
static _Thread_local trace own;
static _Thread_local size_t frames_above;
static _Thread_local timer_t timer;
static _Thread_local volatile bool is_timed, is_walking, is_loading;
static _Thread_local unsigned seed;

static void note_wrong(void *const *pcs, size_t count) {
    if (wrong++ < 5) {
        dprintf(STDERR_FILENO, "a wrong stack:\n");
        backtrace_symbols_fd(pcs, (int)count, STDERR_FILENO);
    }
}

/* Where libgcc has _dl_find_object it takes no lock. It gives up at code without tables. */
static bool differs_from_peer(void *const *pcs, size_t count) {
#if defined(DLFO_STRUCT_HAS_EH_DBASE) && __GNUC__ >= 12
    void *peer[DEEPEST];
    size_t peer_count = (size_t)backtrace(peer, DEEPEST), first = 0;
    while (first < peer_count && peer[first] != pcs[0])
        first++;
    if (!own.depth || !trace_matches(&own, peer, peer_count, frames_above))
        return false;
    compared++;
    return peer_count - first != count || memcmp(peer + first, pcs, count * sizeof *pcs) != 0;
#else
    (void)pcs, (void)count;
    return false;
#endif
}

static void arm_timer(long ns) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = ns}, NULL);
}

/* A walk may fall short only in the start-up code that linkers add to each library, which has no
 * tables, and which a signal handler cannot analyse. */
static void on_sample(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    int saved = errno;
    void *pcs[DEEPEST];
    usp_stop stop;
    size_t count = usp_backtrace_from(context, pcs, DEEPEST, &stop);
    CHECK(errno == saved && count);
    samples++;
    nested += is_walking;
    if (stop.reason != USP_STOP_COMPLETE) {
        incomplete++;
        if (!is_loading)
            note_wrong(pcs, count);
    } else if (!trace_matches(&own, pcs, count, frames_above) || differs_from_peer(pcs, count)) {
        note_wrong(pcs, count);
    }
    if (is_timed) /* Once, so that slow handlers cannot starve the thread. */
        arm_timer(10000 + rand_r(&seed) % 100000);
    errno = saved;
}

KEEP static void walk_own_stack(void) {
    TRACE_ENTER(&own);
    void *pcs[DEEPEST];
    for (int i = 0; i < 4; i++) {
        is_walking = true;
        size_t count = usp_backtrace(pcs, DEEPEST);
        is_walking = false;
        if (count != 1 + own.depth + frames_above || !trace_matches(&own, pcs, count, frames_above))
            note_wrong(pcs, count);
    }
    TRACE_LEAVE(&own);
}

/* Each load is of a build that has never been seen, or of one of a few that keep coming back. */
KEEP static void use_plugin(void) {
    TRACE_ENTER(&own);
    unsigned long number = ++loads, build = number % 3 ? number : number % 16;
    const struct plugin *plugin = &plugins[build % plugin_count];
    char path[64];
    (void)snprintf(path, sizeof path, "./soak-%lu.so", number);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
    CHECK(write(file, plugin->content, plugin->size) == (ssize_t)plugin->size);
    CHECK(pwrite(file, &build, sizeof build, (off_t)plugin->id_at) == sizeof build);
    close(file);
    is_loading = true;
    void *library = dlopen(path, RTLD_NOW);
    is_loading = false;
    CHECK(library);
    ((traced_fn)dlsym(library, "enter"))(&own, walk_own_stack);
    if (number % 8 == 0)
        usp_space_prepare_module(usp_self_space(), (uintptr_t)dlsym(library, "enter"), NULL);
    is_loading = true;
    dlclose(library);
    is_loading = false;
    unlink(path);
    TRACE_LEAVE(&own);
}

KEEP static void descend(int depth) {
    TRACE_ENTER(&own);
    void *volatile block = malloc(1 + (size_t)rand_r(&seed) % 3000);
    if (depth)
        descend(depth - 1);
    else if (rand_r(&seed) % 4)
        walk_own_stack();
    else
        use_plugin();
    free(block);
    TRACE_LEAVE(&own);
}

static void *work(void *unused) {
    void *pcs[DEEPEST];
    frames_above = (size_t)backtrace(pcs, DEEPEST) - 2;
    seed = (unsigned)++threads;
    TRACE_ENTER(&own);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    is_timed = true;
    arm_timer(10000);
    for (int rounds = rand_r(&seed) % 40; rounds > 0; rounds--)
        descend(rand_r(&seed) % 40);
    is_timed = false;
    timer_delete(timer);
    TRACE_LEAVE(&own);
    return unused;
}

static void read_plugin(const char *path, struct plugin *plugin) {
    static const char note[] = "\x14\0\0\0\3\0\0\0GNU";
    int file = open(path, O_RDONLY);
    plugin->size = (size_t)read(file, plugin->content, sizeof plugin->content);
    close(file);
    CHECK(plugin->size < sizeof plugin->content);
    const char *found = memmem(plugin->content, plugin->size, note, sizeof note);
    CHECK(found);
    plugin->id_at = (size_t)(found - plugin->content) + sizeof note;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void print_state(double seconds) {
    long resident = 0, from_files = 0, mappings = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld %ld", &resident, &from_files) == 2);
    (void)fclose(file);
    file = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(file)) != EOF;)
        mappings += letter == '\n';
    (void)fclose(file);
    long page_kib = getpagesize() / 1024;
    struct mallinfo2 heap = mallinfo2();
    usp_cache_stats cache = {.size = sizeof cache};
    usp_space_cache_stats(usp_self_space(), &cache);
    printf("{\"seconds\":%.0f,\"samples\":%lu,\"nested\":%lu,\"compared\":%lu,\"incomplete\":%lu,"
           "\"wrong\":%lu,\"loads\":%lu,\"threads\":%lu,\"uncached\":%llu,\"mappings\":%ld,"
           "\"resident_kib\":%ld,\"file_kib\":%ld,\"heap_kib\":%zu,\"heap_in_use_kib\":%zu}\n",
           seconds, samples, nested, compared, incomplete, wrong, loads, threads,
           (unsigned long long)cache.misses_unfit, mappings, resident * page_kib,
           from_files * page_kib, (heap.arena + heap.hblkhd) / 1024,
           (heap.uordblks + heap.hblkhd) / 1024);
    (void)fflush(stdout);
}

int main(int count, char **words) {
    CHECK(count > 3 && count - 3 <= MOST_PLUGINS);
    for (int i = 3; i < count; i++)
        read_plugin(words[i], &plugins[plugin_count++]);
    void *pc;
    backtrace(&pc, 1); /* It loads libgcc on first use. */
    CHECK(usp_self_init() == USP_OK);
    struct sigaction action = {.sa_sigaction = on_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    /* This one also reaches threads as they start and end. */
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    double start = seconds_now(), duration = atof(words[1]), least_loads = atof(words[2]);
    for (int tenth = 1; tenth <= 10;) {
        double round_start = seconds_now();
        pthread_t workers[WORKERS];
        for (size_t i = 0; i < WORKERS; i++)
            CHECK(pthread_create(&workers[i], NULL, work, NULL) == 0);
        for (size_t i = 0; i < WORKERS; i++) {
            usp_space_prepare_missed(usp_self_space());
            pthread_join(workers[i], NULL);
        }
        double now = seconds_now();
        if ((double)loads < least_loads * tenth / 10)
            continue;
        if (now - start >= duration * tenth / 10)
            print_state(now - start), tenth++;
        usleep((useconds_t)(1e6 * (now - round_start))); /* Half of the time is others'. */
    }
    return wrong != 0;
}
