/* races PLUGIN BARE_PLUGIN: all that the headers call thread-safe, at once. The answers are checked
 * here; the stage "threads" adds ThreadSanitizer. */
#include "subjects/trace.h"
#include "support/check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, DEEPEST = 64 };

/* ThreadSanitizer cannot see the loader's lock. It excuses reading a library's name under that
 * lock, but not the name's last zero, so a path of 8n bytes would seem to race with dlclose. */
const char *__tsan_default_suppressions(void) { /* NOLINT(*-reserved-identifier,cert-dcl*) */
    return "called_from_lib:ld-linux";
}

static char **plugins;
static pthread_barrier_t start;
static void (*job)(size_t thread);

static void *run_job(void *thread) {
    pthread_barrier_wait(&start);
    job((size_t)thread);
    return NULL;
}

static void race(void (*chosen)(size_t thread)) {
    pthread_t threads[THREADS];
    job = chosen;
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, run_job, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static _Thread_local trace own;
static _Thread_local bool has_tables;
static usp_stack_table *stacks;
static usp_symbolizer *symbolizer;

static void check_name(usp_space *space, uint64_t pc, const char *wanted) {
    usp_module *module = usp_space_module_at(space, pc);
    usp_symbol symbol;
    CHECK(usp_symbolize(symbolizer, module, pc, USP_SYMBOLIZE_AFTER_CALL, &symbol, 1) == 1);
    CHECK(strncmp(symbol.function, wanted, strlen(wanted)) == 0);
    usp_symbols_info info = {.size = sizeof info};
    usp_symbolizer_describe(symbolizer, module, &info);
    CHECK(info.source >= USP_SYMBOLS_TABLE);
    usp_module_release(module);
}

KEEP static void walk_in_plugin(void) {
    usp_registers registers;
    usp_self_registers(&registers);
    usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK};
    uint64_t pcs[DEEPEST];
    usp_stop stop;
    size_t count = usp_walk(usp_self_space(), &registers, &options, pcs, DEEPEST, &stop), stored;
    CHECK(stop.reason == USP_STOP_COMPLETE && count > 4);
    CHECK(pcs[2] == (uintptr_t)own.callers[1] && pcs[3] == (uintptr_t)own.callers[0]);
    CHECK(usp_self_refresh(NULL) == USP_OK);
    check_name(usp_self_space(), pcs[1], "inner");

    const uint64_t *kept =
        usp_stack_table_get(stacks, usp_stack_table_intern(stacks, pcs, count), &stored);
    CHECK(stored == count && memcmp(kept, pcs, count * sizeof *pcs) == 0);

    void *quick[DEEPEST];
    size_t quick_count = usp_backtrace(quick, DEEPEST);
    CHECK(!has_tables || (quick_count == count && quick[3] == own.callers[0]));
}

/* Walkers, against loaders and a JIT. */
static void change_own_modules(size_t thread) {
    static char generated[THREADS][64];
    usp_space *space = usp_self_space();
    for (size_t round = 0; round < 150; round++) {
        has_tables = (round + thread) % 2 == 0;
        void *library = dlopen(plugins[!has_tables], RTLD_NOW);
        CHECK(library);
        traced_fn enter = (traced_fn)dlsym(library, "enter");
        enter(&own, walk_in_plugin);
        if (round % 4 == 0)
            CHECK(usp_space_prepare_module(space, (uintptr_t)enter, NULL) == USP_OK);
        dlclose(library);
        usp_space_prepare_missed(space);

        uint64_t address = 0x10000 + (thread << 12);
        (void)snprintf(generated[thread], sizeof *generated, "compiled %zu", round);
        usp_runtime_code code = {sizeof code, USP_RUNTIME_FRAME_POINTER, address, 64,
                                 generated[thread]};
        CHECK(usp_space_add_runtime_code(space, &code, NULL) == USP_OK);
        usp_module *module = usp_space_module_at(space, address);
        CHECK(usp_space_remove(space, address, 1, NULL) == USP_OK);
        usp_module_info info = {.size = sizeof info};
        usp_module_describe(module, &info);
        CHECK(strcmp(info.name, generated[thread]) == 0);
        usp_module_release(module);
        usp_cache_stats stats = {.size = sizeof stats};
        usp_space_cache_stats(space, &stats);
    }
}

/* A walk through code in no module asks libgcc, and so the loader. It must not do that while a
 * refresh, which holds one of the loader's locks, is waiting for it. */
static void meet_in_loader(size_t thread) {
    static atomic_int loaders_done;
    usp_registers registers;
    usp_self_registers(&registers);
    usp_registers_set_frame(&registers, 0x12340, (uintptr_t)&registers, 0);
    usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN};
    for (uint64_t pc[2]; thread >= 2 && loaders_done < 2; sched_yield())
        CHECK(usp_walk(usp_self_space(), &registers, &options, pc, 2, NULL));
    for (size_t round = 0; thread < 2 && round < 1500; round++) {
        void *library = dlopen(plugins[thread], RTLD_NOW);
        CHECK(usp_self_refresh(NULL) == USP_OK);
        usp_module *module =
            usp_space_module_at(usp_self_space(), (uintptr_t)dlsym(library, "enter"));
        CHECK(module); /* Though another refresh may have met it half loaded. */
        usp_module_release(module);
        dlclose(library);
    }
    loaders_done += thread < 2;
}

static int32_t count_row(void *count, const usp_rule_row *row) {
    *(size_t *)count += *row->rule != '\0';
    return 0;
}

/* Files enter and leave the cache while others analyse them. */
static void share_images(size_t thread) {
    static atomic_size_t agreed[2];
    for (size_t round = 0; round < 60; round++) {
        usp_module *module;
        size_t rows = 0, which = (round + thread / 2) % 2;
        CHECK(usp_module_open(plugins[which], USP_CPU_UNKNOWN, &module, NULL) == USP_OK);
        if (!thread) {
            usp_set_image_cache_limit((uint32_t)round % 3);
            usp_set_file_copy_limit(round % 2 ? UINT64_MAX : 0);
        }
        CHECK(usp_module_each_rule(module, 0, UINT64_MAX, 0, count_row, &rows, NULL) == USP_OK);
        CHECK(usp_module_check(module, NULL, NULL, NULL, NULL) == USP_OK);
        size_t before = atomic_exchange(&agreed[which], rows);
        CHECK(rows > 4 && (!before || before == rows));
        usp_module_release(module);
    }
}

static usp_target *target;
static int child_is_ready[2];

KEEP static void wait_in_plugin(void) {
    CHECK(write(child_is_ready[1], "", 1) == 1);
    for (;;)
        sleep(100);
}

static pid_t start_child(void) {
    CHECK(pipe(child_is_ready) == 0);
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        ((traced_fn)dlsym(dlopen(plugins[1], RTLD_NOW), "enter"))(&own, wait_in_plugin);
    }
    char byte;
    CHECK(child > 0 && read(child_is_ready[0], &byte, 1) == 1);
    return child;
}

/* All find the target's modules unloaded, and the finder's listings empty. */
static void share_target(size_t thread) {
    usp_space *space = usp_target_space(target);
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options};
    CHECK(usp_target_thread_start(target, 0, &registers, &options) == USP_OK);
    uint64_t pcs[DEEPEST];
    usp_stop stop;
    size_t count = usp_walk(space, &registers, &options, pcs, DEEPEST, &stop), found = 0;
    CHECK(stop.reason == USP_STOP_COMPLETE && usp_stop_describe(space, &stop, NULL, 0));
    for (size_t i = 0; i + 1 < count; i++) {
        size_t at = thread % 2 ? i : count - 2 - i;
        usp_module *module = usp_space_module_at(space, pcs[at]);
        usp_module *caller = usp_space_module_at(space, pcs[at + 1]);
        usp_symbol symbol;
        usp_symbolize_tail_calls(symbolizer, module, pcs[at], 1, caller, pcs[at + 1], &symbol, 1);
        if (usp_symbolize(symbolizer, module, pcs[at], 1, &symbol, 1) &&
            strcmp(symbol.function, "enter") == 0)
            found += usp_symbolize_aliases(symbolizer, module, symbol.start, &symbol, 1);
        usp_module_release(module);
        usp_module_release(caller);
    }
    CHECK(found == 1);
}

int main(int count, char **words) {
    CHECK(count == 3);
    plugins = words + 1;
    alarm(280);
    pthread_barrier_init(&start, NULL, THREADS);
    usp_finder *finder;
    usp_finder_options places = {.size = sizeof places, .flags = USP_FINDER_NO_SYSTEM_FOLDER};
    CHECK(usp_finder_create(&places, &finder, NULL) == USP_OK);
    CHECK(usp_finder_add_folder(finder, ".", NULL) == USP_OK);
    usp_symbolizer_options names = {sizeof names, 0, usp_finder_provide, finder};
    CHECK(usp_symbolizer_create(&names, &symbolizer, NULL) == USP_OK);
    CHECK(usp_stack_table_create(NULL, &stacks, NULL) == USP_OK);

    pid_t child = start_child();
    usp_target_options search = {sizeof search, 60000, usp_finder_provide, finder};
    for (int round = 0; round < 4; round++) {
        CHECK(usp_target_open_process((uint32_t)child, &search, &target, NULL) == USP_OK);
        race(share_target);
        usp_symbolizer_trim(symbolizer, round % 2 ? 256 : 0);
        usp_target_close(target);
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);

    CHECK(usp_self_init() == USP_OK);
    race(change_own_modules);
    race(meet_in_loader);
    race(share_images);
    usp_stack_table_destroy(stacks);
    usp_symbolizer_destroy(symbolizer);
    usp_finder_destroy(finder);
    return 0;
}
