/* Threads, coroutines, forks, copies and corrupt stacks. */
#include "scenario.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static void *check_in_thread(void *unused) {
    for (int depth = 0; depth < 40; depth++)
        descend(depth * 7 % 40, check_stack);
    return unused;
}

static void check_ten_thousand_frames(void) {
    static void *pcs[10100];
    for (int round = 0; round < 3; round++) {
        size_t count = usp_backtrace(pcs, 10100);
        CHECK(count > 10000 && count < 10020 && pcs[2] == pcs[10000]);
        pcs[3] = NULL;
        CHECK(usp_backtrace(pcs, 3) == 3 && !pcs[3] && usp_backtrace(NULL, 0) == 0);
    }
}

void scenario_plain(void) {
    pthread_t thread;
    check_in_thread(NULL);
    CHECK(pthread_create(&thread, NULL, check_in_thread, NULL) == 0);
    pthread_join(thread, NULL);
    descend(10000, check_ten_thousand_frames);
}

static void run_as_coroutine(void (*body)(void)) {
    enum { SIZE = 1 << 18 };
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    void **stack = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* A return address lies above it, as on the next stack of a pool. */
    stack[SIZE / sizeof *stack - 1] = RETURN_ADDRESS();
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE - 64};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, body, 0);
    swapcontext(&caller, &coroutine);
    munmap(stack, SIZE);
}

static void coroutine_body(void) {
    check_in_thread(NULL);
    NO_TAIL_CALL();
}

void scenario_coroutine(void) {
    for (int i = 0; i < 3; i++) {
        run_as_coroutine(coroutine_body);
        check_stack();
    }
}

/* A seeded walk through a call tree, so that consecutive stacks share parts of every kind. */
static unsigned seed = 1, checks_left = LIBC_HAS_TABLES ? 6000 : 1000;
static int depth;

static unsigned roll(unsigned sides) {
    seed = seed * 1103515245 + 12345;
    return (seed >> 16) % sides;
}

static void wander(void);

#define FRAME(name, size) \
    KEEP static void name(void) { \
        char *volatile room = alloca(size); \
        room[0] = 0; \
        wander(); \
        NO_TAIL_CALL(); \
    }
FRAME(small_frame, 8)
FRAME(large_frame, 3000)
FRAME(variable_frame, 16 + 16 * roll(3))

static void wander_in_handler(int signal) {
    (void)signal;
    wander();
    NO_TAIL_CALL();
}

static void wander_in_plugin(void) {
    void *plugin = load_plugin(roll(2) ? "small" : "large");
    ((plugin_fn)dlsym(plugin, "enter"))(wander);
    dlclose(plugin);
}

KEEP static void wander(void) {
    depth++;
    while (checks_left && roll(40) >= (unsigned)depth) {
        unsigned choice = roll(48);
        if (choice < 16)
            checks_left--, check_stack();
        else if (choice == 16)
            CHECK(raise(SIGUSR1) == 0);
        else if (choice == 17)
            run_as_coroutine(small_frame);
        else if (choice == 18)
            wander_in_plugin();
        else
            (choice < 24 ? variable_frame : choice < 28 ? large_frame : small_frame)();
    }
    depth--;
}

void scenario_random(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wander_in_handler, .sa_flags = SA_NODEFER},
              NULL);
    while (checks_left)
        wander();
}

static atomic_bool is_done;

static void *walk_until_done(void *unused) {
    while (!is_done) {
        usp_registers registers;
        uint64_t pcs[16];
        usp_self_registers(&registers);
        usp_walk_options cold = {sizeof cold, USP_WALK_NO_CACHE};
        usp_walk(usp_self_space(), &registers, &cold, pcs, 16, NULL);
        usp_space_prepare_module(usp_self_space(), (uintptr_t)descend, NULL);
    }
    return unused;
}

/* The child must not wait for a walker or a lock that it did not inherit. */
static void *fork_repeatedly(void *unused) {
    for (int i = 0; i < (LIBC_HAS_TABLES ? 10 : 2); i++) {
        pid_t child = fork();
        if (!child) {
            alarm(LIBC_HAS_TABLES ? 20 : 100);
            usp_runtime_code code = {sizeof code, .address = 0x1000, .length = 16};
            CHECK(usp_space_add_runtime_code(usp_self_space(), &code, NULL) == USP_OK);
            CHECK(usp_space_prepare_module(usp_self_space(), (uintptr_t)descend, NULL) == USP_OK);
            descend(i, check_stack);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return unused;
}

void scenario_fork(void) {
    pthread_t walker, forker;
    pthread_create(&walker, NULL, walk_until_done, NULL);
    fork_repeatedly(NULL);
    pthread_create(&forker, NULL, fork_repeatedly, NULL);
    pthread_join(forker, NULL);
    is_done = true;
    pthread_join(walker, NULL);
}

#ifdef __aarch64__
/* How many frames, up to two, a thread has `skipped` instructions after `function`'s clone. */
KEEP static size_t frames_after_clone(const void *function, size_t skipped, uint64_t result) {
    enum { SVC = 0xd4000001 };
    static uint64_t stack[64];
    const uint32_t *code = function;
    while (*code++ != SVC) {
    }
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_ARM64);
    usp_registers_set_frame(&registers, (uintptr_t)(code + skipped), (uintptr_t)stack, 0);
    usp_registers_set(&registers, USP_ARM64_X0, result);
    usp_registers_set(&registers, USP_ARM64_X0 + 8, SYS_clone);
    usp_registers_set(&registers, USP_ARM64_LR, (uintptr_t)RETURN_ADDRESS());
    uint64_t pcs[2];
    usp_stop stop;
    size_t count = usp_walk(usp_self_space(), &registers, NULL, pcs, 2, &stop);
    CHECK(count == 1 ? stop.reason == USP_STOP_COMPLETE : pcs[1] == (uintptr_t)RETURN_ADDRESS());
    return count;
}
#endif

/* A new thread inherits a link register that is not its own. The child of vfork does own it. */
void scenario_cloned(void) {
#ifdef __aarch64__
    for (size_t round = 0; round < 4; round++) {
        CHECK(frames_after_clone(clone, round % 2, 1234) == 2);
        CHECK(frames_after_clone(clone, round % 2, 0) == 1);
        CHECK(frames_after_clone(vfork, round % 2, 0) == 2);
    }
#endif
}

static struct {
    usp_registers registers;
    usp_walk_options options;
    uint8_t stack[1 << 16];
    void *pcs[DEEPEST];
    size_t count;
} captured = {.options.size = sizeof captured.options};

KEEP static void capture(void) {
    prepare_stack();
    usp_self_registers(&captured.registers);
    usp_self_copy_stack(&captured.registers, captured.stack, sizeof captured.stack,
                        &captured.options);
    captured.count = usp_backtrace(captured.pcs, DEEPEST);
    NO_TAIL_CALL();
}

/* The copy is walked once its frames are gone, in a space that has only a list of modules. */
void scenario_copy(void) {
    descend(20, capture);
    descend(30, check_stack);
    usp_space *space;
    usp_space_options options = {sizeof options, usp_space_cpu(usp_self_space())};
    CHECK(usp_space_create(&options, &space, NULL) == USP_OK);
    usp_module_info info = {sizeof info};
    for (usp_module *module; (module = usp_space_next_module(usp_self_space(), info.base + 1));) {
        usp_module_describe(module, &info);
        CHECK(usp_space_add_module(space, &info, NULL) == USP_OK);
        usp_module_release(module);
    }
    uint64_t pcs[DEEPEST];
    usp_stop stop;
    captured.options.flags |= USP_WALK_MAY_BLOCK;
    CHECK(usp_walk(space, &captured.registers, &captured.options, pcs, DEEPEST, &stop) ==
          captured.count);
    for (size_t i = 1; i < captured.count; i++)
        CHECK(pcs[i] == (uintptr_t)captured.pcs[i]);
    CHECK(stop.reason == USP_STOP_COMPLETE);
    captured.options = (usp_walk_options){sizeof captured.options, 0, captured.stack,
                                          captured.options.stack_address, 300};
    CHECK(usp_walk(space, &captured.registers, &captured.options, pcs, DEEPEST, &stop) > 2);
    CHECK(stop.reason == USP_STOP_STACK_COPY_ENDED);
    usp_space_destroy(space);
}

static usp_stop_reason walk_from(const char *sp, const char *fp) {
    usp_registers registers;
    usp_registers_init(&registers, usp_space_cpu(usp_self_space()));
    usp_registers_set_frame(&registers, 0x2000, (uintptr_t)sp, (uintptr_t)fp);
    registers.flags = USP_REGISTERS_AFTER_CALL;
    uint64_t pcs[8];
    usp_stop stop;
    errno = EDOM;
    CHECK(usp_walk(usp_self_space(), &registers, NULL, pcs, 8, &stop) == 1 && errno == EDOM);
    return stop.reason;
}

void scenario_corrupt(void) {
    size_t page = (size_t)getpagesize(), far = 64 * page;
    char *pages =
        mmap(NULL, far + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(walk_from(pages, pages + page) != USP_STOP_COMPLETE);
    CHECK(walk_from(pages, pages + far) != USP_STOP_COMPLETE);
    munmap(pages + page, page);
    munmap(pages + far, page);
    mprotect(pages + 3 * page, page, PROT_NONE);
    const char *frame_pointers[] = {pages + page - 2, pages + page - sizeof(void *),
                                    pages + page,     pages + far,
                                    pages + 3 * page, (char *)-16};
    for (size_t i = 0; i < sizeof frame_pointers / sizeof *frame_pointers; i++) {
        CHECK(walk_from(pages, frame_pointers[i]) == USP_STOP_NO_MODULE);
        CHECK(walk_from(pages + 2 * page, frame_pointers[i]) == USP_STOP_NO_MODULE);
        CHECK(walk_from(frame_pointers[i], frame_pointers[i]) == USP_STOP_NO_MODULE);
    }
    /* A real frame whose sp leads nowhere. */
    usp_registers registers;
    usp_self_registers(&registers);
    usp_cursor cursor;
    usp_frame frame;
    usp_cursor_init(&cursor, usp_self_space(), &registers, NULL);
    usp_cursor_frame(&cursor, &frame);
    usp_registers_set_frame(&registers, frame.pc, (uintptr_t)pages + 3 * page,
                            (uintptr_t)pages + 3 * page);
    usp_cursor_init(&cursor, usp_self_space(), &registers, NULL);
    CHECK(usp_cursor_step(&cursor) == USP_STOP_MEMORY_UNREADABLE);
}

enum { POOL = 1 << 18, STACK = 1 << 20 };
static ucontext_t in_thread;
static char *own_stack_start;

static void walk_into_freed_neighbour(void) {
    check_stack();
    char *freed = own_stack_start - getpagesize();
    walk_from(own_stack_start - POOL, NULL);
    CHECK(munmap(freed, (size_t)getpagesize()) == 0);
    CHECK(walk_from(own_stack_start - POOL, freed) == USP_STOP_NO_MODULE);
}

static void *switch_to_lower_stack(void *lowest) {
    ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = lowest, .ss_size = 1 << 16};
    coroutine.uc_link = &in_thread;
    makecontext(&coroutine, walk_into_freed_neighbour, 0);
    swapcontext(&in_thread, &coroutine);
    check_stack();
    return NULL;
}

/* A pool of coroutines' stacks lies just below a thread's, with no guard page between. */
void scenario_adjoining(void) {
    char *all =
        mmap(NULL, POOL + STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    own_stack_start = all + POOL;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, own_stack_start, STACK) == 0);
    CHECK(pthread_create(&thread, &attributes, switch_to_lower_stack, all) == 0);
    pthread_join(thread, NULL);
}

static size_t least_frames = SIZE_MAX;

KEEP static void count_frames(void) {
    void *pcs[DEEPEST];
    size_t count = usp_backtrace(pcs, DEEPEST);
    least_frames = count < least_frames ? count : least_frames;
}

static void count_in_handler(int signal) {
    (void)signal;
    count_frames();
    NO_TAIL_CALL();
}

static void count_in_coroutine(void) {
    descend(3, count_frames);
    NO_TAIL_CALL();
}

static void count_deep_down(void) {
    descend(20000, count_frames);
    NO_TAIL_CALL();
}

/* Any system call is fatal, but for the documented one and those that this test makes itself. */
static void forbid_system_calls(void) {
#define ALLOW(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        ALLOW(SYS_rt_sigprocmask),
#ifdef __i386__
        ALLOW(SYS_sigprocmask), /* For swapcontext. */
#endif
        ALLOW(SYS_tgkill),
        ALLOW(SYS_rt_sigreturn),
        ALLOW(SYS_exit_group),
        ALLOW(SYS_write),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}) ==
          0);
}

void scenario_seccomp(void) {
    static char alternate[1 << 16], coroutine_stack[1 << 16];
    plugin_fn small = (plugin_fn)dlsym(load_plugin("small"), "enter");
    plugin_fn bare = (plugin_fn)dlsym(load_plugin("bare"), "enter");
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(
        SIGUSR1,
        &(struct sigaction){.sa_handler = count_in_handler, .sa_flags = SA_ONSTACK | SA_SIGINFO},
        NULL);
    pid_t self = getpid();
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = sizeof coroutine_stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, count_in_coroutine, 0);
    forbid_system_calls();
    count_frames();
    count_deep_down();
    small(count_frames);
    syscall(SYS_tgkill, self, self, SIGUSR1);
    swapcontext(&caller, &coroutine);
    CHECK(least_frames >= 4);
    bare(count_frames);
    int copy = 0;
    CHECK(usp_space_read(usp_self_space(), (uintptr_t)&seed, &copy, sizeof copy) == sizeof copy &&
          copy == 1);
    CHECK(walk_from(alternate, (char *)4096) == USP_STOP_NO_MODULE);
    _exit(0);
}

void scenario_descriptors(void) {
    enum { FIRST = 3, END = 64 };
    scenario_corrupt();
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        close(descriptor);
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        CHECK(memfd_create("own", 0) == descriptor);
    scenario_corrupt();
    scenario_coroutine();
    for (int descriptor = FIRST; descriptor < END; descriptor++)
        CHECK(lseek(descriptor, 0, SEEK_END) == 0);
    CHECK(fcntl(END, F_GETFD) < 0);
}
