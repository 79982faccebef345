/* Walks that never return, and the changes of modules that must not wait for them. */
#include "scenario.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf escape;
static volatile sig_atomic_t is_armed;

static void leave_walk(int signal) {
    (void)signal;
    if (is_armed) {
        is_armed = false;
        siglongjmp(escape, 1);
    }
}

static void walk_for_ever(void) {
    usp_registers registers;
    uint64_t pcs[DEEPEST];
    usp_self_registers(&registers);
    for (uint32_t flags = 0;; flags ^= USP_WALK_NO_CACHE)
        usp_walk(usp_self_space(), &registers, &(usp_walk_options){sizeof(usp_walk_options), flags},
                 pcs, DEEPEST, NULL);
}

static void change_ranges(int count) {
    usp_runtime_code code = {sizeof code, .address = 0x10000, .length = 16};
    while (count--) {
        CHECK(usp_space_add_runtime_code(usp_self_space(), &code, NULL) == USP_OK);
        CHECK(usp_space_remove(usp_self_space(), code.address, code.length, NULL) == USP_OK);
    }
}

void scenario_jumped_out(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave_walk}, NULL);
    for (volatile int round = 0; round < 300; round++) {
        void *plugin = load_plugin(round % 2 ? "small" : "large");
        plugin_fn enter = (plugin_fn)dlsym(plugin, "enter");
        CHECK(usp_self_refresh(NULL) == USP_OK);
        if (!sigsetjmp(escape, 1)) {
            is_armed = true;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200 + round}}, NULL);
            enter(walk_for_ever);
        }
        enter(check_stack);
        dlclose(plugin);
        CHECK(usp_self_refresh(NULL) == USP_OK);
    }
    /* What is removed afterwards is still freed. */
    change_ranges(10);
    size_t before = mallinfo2().uordblks;
    change_ranges(10000);
    CHECK(mallinfo2().uordblks < before + 16384);
}

static sem_t is_inside, may_leave;
static atomic_int retirements;

static usp_runtime_result stall(void *context, usp_registers *registers) {
    (void)context, (void)registers;
    sem_post(&is_inside);
    sem_wait(&may_leave);
    return USP_RUNTIME_OUTERMOST;
}

static void *walk_into_callback(void *unused) {
    static uint64_t stack[8];
    usp_registers registers;
    uint64_t pcs[4];
    usp_registers_init(&registers, usp_space_cpu(usp_self_space()));
    usp_registers_set_frame(&registers, 0x20008, (uintptr_t)stack, 0);
    CHECK(usp_walk(usp_self_space(), &registers, NULL, pcs, 4, NULL) == 1);
    return unused;
}

static void add_callback(uint64_t address) {
    usp_runtime_code code = {sizeof code, USP_RUNTIME_CALLBACK, address, 16, .step = stall};
    CHECK(usp_space_add_runtime_code(usp_self_space(), &code, NULL) == USP_OK);
}

static pthread_t stall_a_walk(void) {
    pthread_t walker;
    add_callback(0x20000);
    CHECK(pthread_create(&walker, NULL, walk_into_callback, NULL) == 0);
    sem_wait(&is_inside);
    return walker;
}

static void count_retirement(void *context) {
    CHECK(context == &retirements);
    retirements++;
}

static void *remove_callback(void *unused) {
    CHECK(usp_space_remove(usp_self_space(), 0x20000, 16, NULL) == USP_OK);
    retirements++;
    return unused;
}

static void change_all_else(void) {
    change_ranges(300);
    add_callback(0x30000);
    CHECK(usp_space_remove(usp_self_space(), 0x30000, 16, NULL) == USP_OK);
    void *plugin = load_plugin("small");
    CHECK(usp_self_refresh(NULL) == USP_OK);
    dlclose(plugin);
    CHECK(usp_self_refresh(NULL) == USP_OK);
}

void scenario_stalled(void) {
    usp_space *space = usp_self_space();
    alarm(60);
    sem_init(&is_inside, 0, 0);
    sem_init(&may_leave, 0, 0);
    add_callback(0x20000);
    CHECK(usp_space_retire(space, 0x20000, 16, count_retirement, &retirements, NULL) == USP_OK);
    CHECK(retirements == 1);

    pthread_t walker = stall_a_walk(), remover;
    change_all_else();
    pid_t child = fork();
    if (!child)
        _exit(usp_space_remove(space, 0x20000, 16, NULL));
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(usp_space_retire(space, 0x20000, 16, count_retirement, &retirements, NULL) == USP_OK);
    CHECK(!usp_space_module_at(space, 0x20000));
    change_all_else();
    CHECK(retirements == 1);
    sem_post(&may_leave);
    pthread_join(walker, NULL);
    usp_space_reclaim(space);
    CHECK(retirements == 2);

    /* The form that waits holds up nobody else. */
    walker = stall_a_walk();
    CHECK(pthread_create(&remover, NULL, remove_callback, NULL) == 0);
    for (usp_module *module; (module = usp_space_module_at(space, 0x20000));)
        usp_module_release(module);
    change_all_else();
    CHECK(retirements == 2);
    sem_post(&may_leave);
    pthread_join(walker, NULL);
    pthread_join(remover, NULL);
    CHECK(retirements == 3);

    walker = stall_a_walk();
    pthread_cancel(walker);
    pthread_join(walker, NULL);
    change_all_else();
    CHECK(usp_space_retire(space, 0x20000, 16, NULL, NULL, NULL) == USP_OK);
}

static atomic_bool is_done;

static void *load_and_unload(void *unused) {
    for (int round = 0; !is_done; round++)
        dlclose(load_plugin(round % 2 ? "small" : "large"));
    return unused;
}

static uint64_t pc_in_plugin;

static void note_caller(void) {
    usp_sample_frame frame;
    pc_in_plugin = (uintptr_t)RETURN_ADDRESS();
    usp_locate_frames(usp_self_space(), &pc_in_plugin, 1, 0, &frame);
    CHECK(frame.module);
}

/* A profiler's own thread locates old addresses while the program unloads their libraries. */
void scenario_located_late(void) {
    for (int i = 0; i < 2; i++) {
        void *plugin = load_plugin(i ? "small" : "large");
        ((plugin_fn)dlsym(plugin, "enter"))(note_caller);
        dlclose(plugin);
    }
    pthread_t loader;
    CHECK(pthread_create(&loader, NULL, load_and_unload, NULL) == 0);
    for (int found = 0; found < 20000;) {
        usp_sample_frame frame;
        usp_locate_frames(usp_self_space(), &pc_in_plugin, 1, 0, &frame);
        found += frame.module != NULL;
        if (found % 16 == 0)
            usp_module_release(usp_space_module_at(usp_self_space(), pc_in_plugin));
    }
    is_done = true;
    pthread_join(loader, NULL);
}
