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

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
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
    enum { FIRST_SPARED = 3, SPARED = 32 };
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
    for (int fd = FIRST_SPARED; fd < FIRST_SPARED + SPARED; fd++) /* The program may have all. */
        if (fd != options.fd)
            close(fd);
    usp_use_spare_heap();
    usp_linux_modules_after_fork();
    usp_self_after_fork();
    _exit(!usp_print_crash_names(&report.out, &report.stack, &report.registers));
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

/* A closed pipe must not change what the process dies of. */
static void discard_broken_pipe(void) {
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
}

static void print_report(int number, const siginfo_t *cause, const void *context) {
    const char *fault = usp_signal_code_name((uint32_t)number, cause->si_code);
    uint64_t address = (uintptr_t)cause->si_addr;
    report.out = (usp_printer){.fd = options.fd, .patience_seconds = options.timeout_seconds};
    usp_self_context_registers(context, &report.registers);
    usp_print_crash(&report.out, &report.stack, &report.registers,
                    usp_signal_name((uint32_t)number), fault, fault ? &address : NULL,
                    (uint64_t)syscall(SYS_gettid));
    if (!(options.flags & USP_CRASH_NO_NAMES) && !report.out.has_failed && !print_names_from_copy())
        usp_print(&report.out, usp_without_crash_names);
    if (report.out.has_failed)
        discard_broken_pipe();
}

/* A process that has outlived the previous handler once uses that signal for its own ends, so the
 * handler is then asked first. Returns whether the signal was reported. */
static bool report_if(bool is_fatal, int number, const siginfo_t *cause, const void *context) {
    static bool was_passed_on[NSIG];
    int process = getpid(), saved = errno, cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation); /* Writing would act on it. */
    for (unsigned attempt = 0; atomic_exchange(&report.process, process) == process; attempt++)
        usp_back_off(attempt);
    bool reports = is_fatal || !was_passed_on[number];
    if (reports)
        print_report(number, cause, context);
    was_passed_on[number] = true;
    atomic_store(&report.process, 0);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return reports;
}

static void restore_default(int number) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

/* As the kernel would have. */
static void call_previous(int number, siginfo_t *cause, ucontext_t *context) {
    const struct sigaction *handler = &previous[number];
    sigset_t blocked, ours;
    sigorset(&blocked, &context->uc_sigmask, &handler->sa_mask);
    if (!(handler->sa_flags & SA_NODEFER))
        sigaddset(&blocked, number);
    if ((unsigned)handler->sa_flags & SA_RESETHAND)
        restore_default(number);
    sigprocmask(SIG_SETMASK, &blocked, &ours);
    if (handler->sa_flags & SA_SIGINFO)
        handler->sa_sigaction(number, cause, context);
    else
        handler->sa_handler(number);
    sigprocmask(SIG_SETMASK, &ours, NULL);
}

static void on_fatal_signal(int number, siginfo_t *cause, void *context) {
    bool is_fatal = previous[number].sa_handler == SIG_DFL;
    bool is_reported = report_if(is_fatal, number, cause, context);
    if (is_fatal) {
        /* It arrives again when this returns, so that a core has the crash's own context. */
        restore_default(number);
        if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, cause) != 0)
            (void)raise(number);
        return;
    }
    call_previous(number, cause, context);
    struct sigaction now;
    if (!is_reported && sigaction(number, NULL, &now) == 0 && now.sa_handler == SIG_DFL)
        report_if(true, number, cause, context);
}

/* A handler that came after ours may pass signals on to it, and so must not become the previous.
 * An ignored signal stays ignored, also for the programs that this one starts. */
static void install(int number) {
    static bool is_installed[NSIG];
    struct sigaction now,
        ours = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&ours.sa_mask);
    if (sigaction(number, NULL, &now) == 0 && now.sa_handler != SIG_IGN &&
        (now.sa_handler == SIG_DFL || !is_installed[number])) {
        previous[number] = now;
        is_installed[number] = sigaction(number, &ours, NULL) == 0;
    }
}

/* This code may be part of a plugin, which must not be unloaded from under the handlers. */
static void stay_loaded(void) {
    Dl_info own;
    if (dladdr(&options, &own))
        (void)dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

usp_status usp_host_catch_crashes(const usp_crash_options *chosen) {
    options = *chosen;
    stay_loaded();
    if (!usp_ensure_signal_stack())
        return USP_ERROR_NO_MEMORY;
    if (!(options.flags & USP_CRASH_NO_NEW_THREADS))
        usp_give_new_threads_signal_stacks();
    if (!(options.flags & USP_CRASH_NO_NAMES))
        usp_prepare_spare_heap();
    for (size_t i = 0; i < USP_COUNT(fatal_signals); i++)
        install(fatal_signals[i]);
    return USP_OK;
}

bool usp_host_write(const usp_printer *out, const char *bytes, size_t size) {
    int patience = out->patience_seconds ? (int)usp_min(out->patience_seconds, 1000000) * 1000 : -1;
    while (size && out->fd >= 0) {
        int ready = poll(&(struct pollfd){.fd = out->fd, .events = POLLOUT}, 1, patience);
        /* Where poll is refused, the write is tried all the same. */
        ssize_t written = ready ? write(out->fd, bytes, size) : 0;
        if (written < 0 && (errno == EINTR || (errno == EAGAIN && ready > 0)))
            continue;
        if (written <= 0)
            return false;
        bytes += written;
        size -= (size_t)written;
    }
    return !size;
}
