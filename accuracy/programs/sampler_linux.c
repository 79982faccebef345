/* Preloaded into a program, samples its main thread into the file that SAMPLES names. The true
 * frames come from libgcc's unwinder. The handler has its own stack, so that it leaves nothing on
 * the program's for a scan to find. */
#define _GNU_SOURCE
#include "sample.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#if defined(__aarch64__)
enum { REGISTER_COUNT = 33 };
static void copy_registers(uint64_t *out, const mcontext_t *context) {
    memcpy(out, context->regs, sizeof context->regs);
    out[31] = context->sp;
    out[32] = context->pc;
}
#else
#error "This CPU's registers are not known."
#endif

enum { SP = REGISTER_COUNT - 2, PC, INTERVAL_NS = 40000, MAX_ENTRY_SIZE = 64 };

static sample current;
static uintptr_t stack_end;
static sigjmp_buf walk_failed;
static timer_t timer;
static int output;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *unused) {
    (void)unused;
    uint64_t pc = _Unwind_GetIP(context), *count = &current.header.frame_count;
    bool is_handler = *count == 0 && pc != current.header.registers[PC];
    if (pc && !is_handler)
        current.frames[(*count)++] = pc;
    return *count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void on_fault(int number) {
    siglongjmp(walk_failed, number);
}

/* libgcc faults where a table is not right for every instruction. */
static bool walk_to_entry(void) {
    struct sigaction previous;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &previous);
    if (sigsetjmp(walk_failed, true) == 0)
        _Unwind_Backtrace(add_frame, NULL);
    sigaction(SIGSEGV, &previous, NULL);
    uint64_t count = current.header.frame_count;
    return count && current.frames[count - 1] - getauxval(AT_ENTRY) < MAX_ENTRY_SIZE;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    uint64_t start = UINT64_MAX, end = 0;
    for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        if (p->p_type != PT_LOAD)
            continue;
        start = p->p_vaddr < start ? p->p_vaddr : start;
        end = p->p_vaddr + p->p_memsz;
    }
    sample_module *module = &current.modules[current.header.module_count++];
    *module = (sample_module){.base = info->dlpi_addr + start, .size = end - start};
    const char *path = *info->dlpi_name ? info->dlpi_name : program_invocation_name;
    strncpy(module->name, basename(path), sizeof module->name - 1);
    return current.header.module_count == MAX_MODULES;
}

static void write_sample(void) {
    sample_header *header = &current.header;
    dl_iterate_phdr(add_module, NULL);
    header->stack_size = stack_end - header->registers[SP];
    struct iovec parts[] = {
        {header, sizeof *header},
        {current.frames, header->frame_count * sizeof *current.frames},
        {current.modules, header->module_count * sizeof *current.modules},
        {(void *)(uintptr_t)header->registers[SP], header->stack_size},
    };
    if (writev(output, parts, sizeof parts / sizeof *parts) < 0)
        abort();
}

/* Set anew after each sample, so that the program advances however long a sample takes. */
static void start_timer(void) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = INTERVAL_NS}, NULL);
}

static void on_timer(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    int saved_errno = errno;
    current.header = (sample_header){0};
    copy_registers(current.header.registers, &((ucontext_t *)context)->uc_mcontext);
    if (is_first_visit(current.header.registers[PC]) && walk_to_entry())
        write_sample();
    start_timer();
    errno = saved_errno;
}

__attribute__((constructor)) static void start_sampling(void) {
    static char handler_stack[1 << 18];
    stack_t stack = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
    struct sigaction action = {.sa_sigaction = on_timer,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};

    /* The program's path is the last thing on the main thread's stack. */
    const char *path = (const char *)getauxval(AT_EXECFN);
    stack_end = ((uintptr_t)strchr(path, '\0') | (getauxval(AT_PAGESZ) - 1)) + 1;
    const char *name = getenv("SAMPLES");
    output = name ? open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
    if (output < 0 || sigaltstack(&stack, NULL) || sigaction(SIGPROF, &action, NULL) ||
        timer_create(CLOCK_MONOTONIC, &event, &timer))
        abort();
    start_timer();
}
