/* Reporting a fatal signal. The offsets come from the handler, which calls only what is
 * async-signal-safe. The names come from a copy of the process, which has a heap and a stack of its
 * own, and whose hanging or crashing does no harm. */
#include "base/os.h"
#include "targets/linux/self_modules.h"
#include "targets/linux/signal_stack.h"
#include "targets/linux/spare_heap.h"
#include "targets/print/crash.h"
#include "targets/self.h"
#include "targets/signal_names.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

static usp_crash_options options;
static struct sigaction previous[NSIG];

/* One thread reports at a time. This is not on its stack, which may be a small one of the
 * program's. */
static struct {
    atomic_int process; /* That has a thread at work here. A forked child ignores its parent's. */
    usp_printer out;
    usp_registers registers;
    usp_shown_stack stack;
} report;

static void give_up(int number) {
    (void)number;
    _exit(1);
}

static int print_names(void *unused) {
    (void)unused;
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i <= USP_COUNT(fatal_signals); i++) {
        int number = i < USP_COUNT(fatal_signals) ? fatal_signals[i] : SIGALRM;
        sigaction(number, &(struct sigaction){.sa_handler = give_up}, NULL);
        sigaddset(&handled, number);
    }
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
    alarm(options.timeout_seconds);
    usp_use_spare_heap();
    usp_linux_modules_after_fork();
    usp_self_after_fork();
    usp_print_crash_names(&report.out, &report.stack, &report.registers);
    _exit(0);
}

/* Unlike fork, clone runs no handlers, takes no lock of malloc's, and sends no SIGCHLD. */
static bool print_names_from_copy(void) {
    enum { STACK = 8 << 20 };
    char *stack = usp_sparse_pages_alloc(STACK);
    int copy = stack ? clone(print_names, stack + STACK, 0, NULL) : -1, status = -1;
    while (copy > 0 && waitpid(copy, &status, (int)__WALL) < 0 && errno == EINTR)
        continue;
    usp_pages_free(stack, STACK);
    return status == 0;
}

static void print_report(int number, const siginfo_t *cause, const void *context, long thread) {
    int process = getpid();
    for (unsigned attempt = 0; atomic_exchange(&report.process, process) == process; attempt++)
        usp_back_off(attempt);
    const char *fault = usp_signal_code_name((uint32_t)number, cause->si_code);
    uint64_t address = (uintptr_t)cause->si_addr;
    report.out = (usp_printer){.fd = options.fd};
    usp_self_context_registers(context, &report.registers);
    usp_print_crash(&report.out, &report.stack, &report.registers,
                    usp_signal_name((uint32_t)number), fault, fault ? &address : NULL,
                    (uint64_t)thread);
    if (!(options.flags & USP_CRASH_NO_NAMES) && !report.out.has_failed && !print_names_from_copy())
        usp_print(&report.out, usp_without_crash_names);
    atomic_store(&report.process, 0);
}

/* A closed pipe must not change what the process dies of. */
static void discard_broken_pipe(void) {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
}

/* The signal is sent again, and arrives when this returns. So the kernel calls the previous
 * handler, or writes the core, with the crash's own context. */
static void on_fatal_signal(int number, siginfo_t *cause, void *context) {
    int saved = errno;
    long thread = syscall(SYS_gettid);
    bool is_ignored = previous[number].sa_handler == SIG_IGN;
    if (is_ignored && cause->si_code <= 0)
        return;
    print_report(number, cause, context, thread);
    if (report.out.has_failed)
        discard_broken_pipe();
    sigaction(number, is_ignored ? &(struct sigaction){.sa_handler = SIG_DFL} : &previous[number],
              NULL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, number, cause) != 0)
        (void)raise(number);
    errno = saved;
}

usp_status usp_host_catch_crashes(const usp_crash_options *chosen) {
    options = *chosen;
    if (!usp_ensure_signal_stack())
        return USP_ERROR_NO_MEMORY;
    if (!(options.flags & USP_CRASH_NO_NEW_THREADS))
        usp_give_new_threads_signal_stacks();
    if (!(options.flags & USP_CRASH_NO_NAMES))
        usp_prepare_spare_heap();
    /* A handler that came after ours may pass signals on to it, and must not become the previous.
     */
    static bool is_installed;
    struct sigaction ours = {.sa_sigaction = on_fatal_signal,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&ours.sa_mask);
    for (size_t i = 0; !is_installed && i < USP_COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &ours, &previous[fatal_signals[i]]);
    is_installed = true;
    return USP_OK;
}

bool usp_host_write(int fd, const char *bytes, size_t size) {
    while (size) {
        ssize_t written = write(fd, bytes, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return false;
        bytes += written;
        size -= (size_t)written;
    }
    return true;
}
