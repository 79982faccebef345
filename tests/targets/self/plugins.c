/* Libraries that come and go. */
#include "scenario.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static sem_t has_lock, may_unlock;
static int handled;

static int hold_lock(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    sem_post(&has_lock);
    sem_wait(&may_unlock);
    return 1;
}

static void *hold_loader_lock(void *unused) {
    dl_iterate_phdr(hold_lock, NULL);
    return unused;
}

/* Another thread holds the loader's lock, so a walk that took it would hang. */
static void on_signal(int signal) {
    (void)signal;
    pthread_t holder;
    pthread_create(&holder, NULL, hold_loader_lock, NULL);
    sem_wait(&has_lock);
    void *pcs[DEEPEST];
    size_t count = usp_backtrace(pcs, DEEPEST);
    sem_post(&may_unlock);
    pthread_join(holder, NULL);
    CHECK(!LIBC_HAS_TABLES || count == (size_t)backtrace(pcs, DEEPEST));
    check_stack();
    handled++;
}

void scenario_constructor(void) {
    sem_init(&has_lock, 0, 0);
    sem_init(&may_unlock, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    load_plugin("raising");
    CHECK(handled == 1);
}

static void replace_repeatedly(const char *first, const char *second) {
    plugin_fn last = NULL;
    int same_address = 0;
    for (int round = 0; round < 12; round++) {
        void *plugin = load_plugin(round % 2 ? second : first);
        plugin_fn enter = (plugin_fn)dlsym(plugin, "enter");
        same_address += enter == last;
        last = enter;
        if (round % 5 == 4)
            CHECK(usp_self_refresh(NULL) == USP_OK);
        for (int repeat = 0; repeat < 3; repeat++)
            enter(check_stack);
        dlclose(plugin);
    }
    printf("%d ", same_address);
}

void scenario_replaced(void) {
    void *early = load_plugin("small");
    ((plugin_fn)dlsym(early, "enter"))(check_stack);
    dlclose(early);
    dlclose(early);
    replace_repeatedly("large", "small");
    replace_repeatedly("small-without-id", "large-without-id");
}

/* The walk comes to the range from the library around it, which no refresh has listed. */
static void walk_through_range(void) {
    void *pcs[DEEPEST];
    CHECK(backtrace(pcs, DEEPEST) > 2);
    usp_runtime_code code = {sizeof code, USP_RUNTIME_FRAME_POINTER, (uintptr_t)pcs[2] - 4, 4};
    CHECK(usp_space_add_runtime_code(usp_self_space(), &code, NULL) == USP_OK);
    CHECK(usp_backtrace(pcs, DEEPEST) > 2);
    CHECK(usp_space_remove(usp_self_space(), code.address, code.length, NULL) == USP_OK);
    check_stack();
    NO_TAIL_CALL();
}

void scenario_range_in_library(void) {
    ((plugin_fn)dlsym(load_plugin("small"), "enter"))(walk_through_range);
}

static void *caller;
static bool is_whole;

static void sample(void) {
    void *pcs[DEEPEST];
    forbids_allocation = true;
    size_t count = usp_backtrace(pcs, DEEPEST);
    forbids_allocation = false;
    /* This, the plugin's two frames, sample_in, and its caller. */
    is_whole = count > 4 && pcs[4] == caller;
}

KEEP static bool sample_in(void *plugin) {
    caller = RETURN_ADDRESS();
    ((plugin_fn)dlsym(plugin, "enter"))(sample);
    return is_whole;
}

void scenario_prepared(void) {
    void *missed = load_plugin("bare"), *ahead = load_plugin("other-bare"),
         *debug = load_plugin("debug-frame");
    for (int i = 0; i < 2; i++) {
        void *plugin = i ? debug : missed;
        CHECK(!sample_in(plugin));
        CHECK(usp_space_prepare_missed(usp_self_space()) > 0);
        CHECK(sample_in(plugin));
    }
    CHECK(usp_space_prepare_module(usp_self_space(), (uintptr_t)dlsym(ahead, "enter"), NULL) ==
          USP_OK);
    CHECK(sample_in(ahead));

    /* What was derived for one library without an id must not serve the next. */
    for (int round = 0; round < 4; round++) {
        void *plugin = load_plugin(round % 2 ? "small-bare-without-id" : "large-bare-without-id");
        CHECK(!sample_in(plugin));
        usp_space_prepare_missed(usp_self_space());
        CHECK(sample_in(plugin));
        dlclose(plugin);
    }
}

/* Gives a frame without tables a return address that has a cached rule, but follows no call. */
static void walk_forged_copy(void) {
    static uintptr_t copy[4096];
    const uintptr_t forged = (uintptr_t)descend + 4;
    usp_space *space = usp_self_space();
    usp_registers registers, at_forged;
    usp_walk_options options = {sizeof options, USP_WALK_MAY_BLOCK | USP_WALK_NO_SCAN};
    uint64_t pcs[DEEPEST];
    usp_self_registers(&registers);
    CHECK(usp_self_copy_stack(&registers, copy, sizeof copy, &options));
    CHECK(usp_walk(space, &registers, &options, pcs, DEEPEST, NULL) > 4);
    for (size_t i = 0; i < COUNT(copy); i++)
        copy[i] = (uint32_t)copy[i] == (uint32_t)pcs[3] ? forged : copy[i]; /* It may be signed. */
    at_forged = registers;
    usp_registers_set_frame(&at_forged, forged, options.stack_address, 0);
    CHECK(usp_walk(space, &at_forged, &options, pcs, 2, NULL));
    size_t count = usp_walk(space, &registers, &options, pcs, DEEPEST, NULL);
    CHECK(count == 3 || (count > 3 && pcs[3] != forged));
}

void scenario_forged(void) {
    ((plugin_fn)dlsym(load_plugin("bare"), "enter"))(walk_forged_copy);
}

static int refresh_under_lock(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)object, (void)size, (void)unused;
    sem_post(&has_lock);
    usleep(50000);
    return usp_self_refresh(NULL) == USP_OK;
}

static void *refresh_when_locked(void *unused) {
    sem_wait(&has_lock);
    CHECK(usp_self_refresh(NULL) == USP_OK);
    return unused;
}

void scenario_refresh(void) {
    pthread_t thread;
    alarm(20);
    sem_init(&has_lock, 0, 0);
    pthread_create(&thread, NULL, refresh_when_locked, NULL);
    CHECK(dl_iterate_phdr(refresh_under_lock, NULL) == 1);
    pthread_join(thread, NULL);
}
