/* A crash handler that survives a stack overflow. It runs on a stack of its own, calls only what
 * is async-signal-safe, and prints frames as NAME/ID+OFFSET, to be named later. */
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <unspool/unspool.h>

enum { INNERMOST = 8, OUTERMOST = 8, ROOM = 1 << 20 };

static void print(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

static void print_hex(uint64_t number) {
    char digits[17] = "", *first = digits + 16;
    do
        *--first = "0123456789abcdef"[number % 16];
    while (number /= 16);
    print("0x");
    print(first);
}

static void print_frame(uint64_t pc) {
    usp_sample_frame frame;
    usp_module_info module = {.size = sizeof module, .name = "?", .code_id = ""};
    usp_locate_frames(usp_self_space(), &pc, 1, 0, &frame);
    if (frame.module)
        usp_module_describe(frame.module, &module);
    print("  ");
    print(module.name);
    print(*module.code_id ? "/" : "");
    print(module.code_id);
    print("+");
    print_hex(frame.offset);
    print("\n");
}

static void report_crash(int number, siginfo_t *cause, void *context) {
    static void *pcs[ROOM]; /* Costs nothing until it is used. */
    usp_stop stop;
    size_t depth = usp_backtrace_from(context, pcs, ROOM, &stop);
    print("Crashed at ");
    print_hex((uintptr_t)cause->si_addr);
    print("\n");
    /* The outermost frames tell how a runaway recursion began. */
    for (size_t i = 0; i < depth; i++) {
        if (i < INNERMOST || depth - i <= OUTERMOST)
            print_frame((uintptr_t)pcs[i]);
        else if (i == INNERMOST)
            print("  ...\n");
    }
    print(usp_stop_reason_name(stop.reason));
    print("\n");
    (void)raise(number); /* The handler has been reset, so this ends the process as usual. */
}

/* Each thread needs an alternate stack of its own. */
static void install_crash_handler(void) {
    static char alternate[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    struct sigaction action = {.sa_sigaction = report_crash,
                               .sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)};
    const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        sigaction(fatal[i], &action, NULL);
}

__attribute__((noinline)) static unsigned recurse(unsigned depth) {
    volatile unsigned locals[32] = {depth};
    return depth ? recurse(depth + 1) + locals[0] : 0;
}

int main(int count, char **words) {
    (void)words;
    if (usp_self_init() != USP_OK)
        return 1;
    install_crash_handler();
    return recurse((unsigned)count) == 0;
}
