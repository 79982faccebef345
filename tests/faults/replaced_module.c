/* A module is replaced at each instruction of a walk in turn, as another thread could. The frames
 * must be those of the old module or those of the new one, and never come of a mixture of the two.
 * The trap flag does the interleaving, so this is for x86-64 hosts. */
#include "support/check.h"

#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, DEEPEST = 16, FUNCTION_SIZE = 64, STACK_WORDS = 64 };
enum { CODE = 0x10000, TABLE = 0x800000, STACK = 0x4000000, RBP = 6, RSP = 7, RIP = 16 };

/* Each is a module of its own. The last three are outermost, and tell which way a walk went. */
typedef enum { LEAF, REPLACED, PLAIN, FRAMED, OLD_ROOT, NEW_ROOT, MIXED_ROOT } function;

/* In words: the CFA from its register, and how far below it the fp is saved, if it is. */
typedef struct {
    uint8_t base, size, fp_depth;
} layout;

static const layout old_build = {RSP, 4, 2}, new_build = {RSP, 12, 3};
static uint8_t table[64];
static uint64_t stack[STACK_WORDS];
static usp_space *space;

static uint64_t pc_in(function which) {
    return CODE + (uint64_t)which * FUNCTION_SIZE + 8;
}

static size_t read_table(void *context, uint64_t address, void *buffer, size_t size) {
    (void)context;
    if (size > sizeof table || address - TABLE > sizeof table - size)
        return 0;
    memcpy(buffer, table + (address - TABLE), size);
    return size;
}

static void load(function which, layout frame) {
    enum { DEF_CFA = 0x0c, OFFSET = 0x80, UNDEFINED = 0x07 };
    static const uint8_t cie[] = {13, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, RIP, 1, 3};
    uint8_t program[8] = {0, DEF_CFA, frame.base, (uint8_t)(8 * frame.size), OFFSET | RIP, 1};
    if (which >= OLD_ROOT)
        memcpy(program + 6, (uint8_t[]){UNDEFINED, RIP}, 2);
    else if (frame.fp_depth)
        memcpy(program + 6, (uint8_t[]){OFFSET | RBP, frame.fp_depth}, 2);
    uint32_t start = CODE + which * FUNCTION_SIZE;
    uint32_t head[] = {12 + sizeof program, sizeof cie + 4, start, FUNCTION_SIZE / 2};
    memcpy(table, cie, sizeof cie);
    memcpy(table + sizeof cie, head, sizeof head);
    memcpy(table + sizeof cie + sizeof head, program, sizeof program);
    usp_runtime_code code = {sizeof code, USP_RUNTIME_EH_FRAME, start, FUNCTION_SIZE / 2, "",
                             TABLE,       sizeof table};
    CHECK(usp_space_remove(space, code.address, code.length, NULL) == USP_OK);
    CHECK(usp_space_add_runtime_code(space, &code, NULL) == USP_OK);
}

static uint64_t frame_record(size_t at, function caller) {
    stack[at + 1] = pc_in(caller);
    return STACK + 8 * at;
}

/* Either build's frame leads through PLAIN to FRAMED, which needs the fp that it saved. */
static void build_program(void) {
    usp_space_options options = {.size = sizeof options, .cpu = USP_CPU_X86_64, .read = read_table};
    CHECK(usp_space_create(&options, &space, NULL) == USP_OK);
    for (function which = LEAF; which <= MIXED_ROOT; which++)
        load(which, which == FRAMED ? (layout){RBP, 2, 2} : (layout){RSP, 2});
    stack[1] = pc_in(REPLACED);
    uint64_t mixed = frame_record(40, MIXED_ROOT);
    for (size_t is_new = 0; is_new < 2; is_new++) {
        layout own = is_new ? new_build : old_build, other = is_new ? old_build : new_build;
        uint64_t *cfa = stack + 2 + own.size;
        cfa[-own.fp_depth] = frame_record(20 + 10 * is_new, is_new ? NEW_ROOT : OLD_ROOT);
        cfa[-other.fp_depth] = mixed;
        cfa[-1] = pc_in(PLAIN);
        cfa[1] = pc_in(FRAMED);
    }
}

/* The outermost frame, once the others are checked. */
static uint64_t walk(usp_trail *trail) {
    usp_registers registers;
    usp_registers_init(&registers, USP_CPU_X86_64);
    usp_registers_set_frame(&registers, pc_in(LEAF), STACK, 0);
    usp_walk_options options = {sizeof options, USP_WALK_WHOLE_STACK, stack,
                                STACK,          sizeof stack,         trail};
    uint64_t pcs[DEEPEST];
    usp_stop stop;
    CHECK(usp_walk(space, &registers, &options, pcs, DEEPEST, &stop) == FRAMED + 2);
    CHECK(stop.reason == USP_STOP_COMPLETE);
    for (function which = LEAF; which <= FRAMED; which++)
        CHECK(pcs[which] == pc_in(which));
    return pcs[FRAMED + 1];
}

/* Twice, so that the cache has the rules and also their hints. */
static void switch_to(layout build, function root, usp_trail *trail) {
    load(REPLACED, build);
    CHECK(walk(trail) == pc_in(root) && walk(trail) == pc_in(root));
}

enum { SAW_OLD = 10, SAW_NEW };
static volatile bool is_stepping, is_replaced;
static volatile long saw_old, saw_new;

/* The child has the module replaced here and finishes the walk, while the parent steps on. */
static void replace_in_child(void) {
    pid_t child = fork();
    if (!child) {
        switch_to(new_build, NEW_ROOT, NULL);
        is_stepping = false;
        is_replaced = true;
        return;
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK(WEXITSTATUS(status) == SAW_OLD || WEXITSTATUS(status) == SAW_NEW);
    *(WEXITSTATUS(status) == SAW_OLD ? &saw_old : &saw_new) += 1;
}

static void on_step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    if (is_stepping)
        replace_in_child();
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_stepping ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void replace_at_each_step(usp_trail *trail, bool is_cached) {
    switch_to(old_build, OLD_ROOT, trail);
    if (!is_cached) /* The walk then stores a rule, which must not outlive its module. */
        load(REPLACED, old_build);
    saw_old = saw_new = 0;
    is_stepping = true;
    CHECK(raise(SIGUSR1) == 0);
    uint64_t root = walk(trail);
    is_stepping = false;
    if (is_replaced) {
        CHECK(root == pc_in(OLD_ROOT) || root == pc_in(NEW_ROOT));
        CHECK(walk(trail) == pc_in(NEW_ROOT));
        _exit(root == pc_in(OLD_ROOT) ? SAW_OLD : SAW_NEW);
    }
    printf("%ld walks saw the old module, and %ld the new\n", saw_old, saw_new);
    CHECK(root == pc_in(OLD_ROOT) && saw_old && saw_new);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    build_program();
    usp_trail *trail;
    CHECK(usp_trail_create(0, &trail, NULL) == USP_OK);
    replace_at_each_step(NULL, true);
    replace_at_each_step(trail, true);
    replace_at_each_step(trail, false);
    usp_trail_destroy(trail);
    usp_space_destroy(space);
    return 0;
}
