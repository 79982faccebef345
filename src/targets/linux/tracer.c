#include "targets/linux/tracer.h"

#include "arch/linux_abi.h"
#include "base/os.h"
#include "base/sorted.h"
#include "targets/linux/proc.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    usp_trace_request *request;
    usp_error *error;
    usp_status status;
    uint64_t deadline;
    USP_VECTOR(usp_tracee) threads;
} trace;

static usp_span read_regset(uint32_t thread, uintptr_t kind, void *buffer, size_t size) {
    struct iovec regset = {buffer, size};
    bool has_read = ptrace(PTRACE_GETREGSET, (pid_t)thread, (void *)kind, &regset) == 0;
    return (usp_span){buffer, has_read ? regset.iov_len : 0};
}

/* The kernel gives the set of the thread's own mode, which its size tells. */
static const usp_arch *arch_of(usp_span regset) {
    const usp_arch *const *arch = usp_all_archs;
    while (*arch && regset.size != (size_t)(*arch)->linux_abi->regset.count * (*arch)->word_size)
        arch++;
    return *arch;
}

bool usp_tracee_registers(uint32_t thread, usp_registers *registers) {
    uint64_t words[64];
    usp_span regset = read_regset(thread, NT_PRSTATUS, words, sizeof words);
    const usp_arch *arch = arch_of(regset);
    if (!arch || !usp_registers_from_regset(arch, regset, registers))
        return false;
    const usp_linux_abi *abi = arch->linux_abi;
    if (abi->vector_regset)
        abi->read_vector_regset(read_regset(thread, abi->vector_regset, words, sizeof words),
                                registers);
    return true;
}

/* The results by which the kernel tells itself to make a call again; the second, only if no
 * handler runs. */
enum { FIRST_RESTART = 512, RESTART_UNLESS_HANDLED = 514, LAST_RESTART = 516 };

/* The system call that a stopped thread is leaving. */
typedef struct {
    int32_t number; /* Negative if there is none, or if the kernel does not tell. */
    int64_t result;
    size_t result_at; /* In the register set. */
    bool is_close;
} system_call;

static size_t offset_in_regset(const usp_arch *arch, unsigned reg) {
    usp_register_order order = arch->linux_abi->regset;
    return (size_t)((const uint8_t *)memchr(order.registers, (int)reg, order.count) -
                    order.registers) *
           arch->word_size;
}

static system_call call_in(usp_span regset) {
    const usp_arch *arch = arch_of(regset);
    if (!arch || !arch->linux_abi->call_number_word)
        return (system_call){.number = -1};
    const usp_linux_abi *abi = arch->linux_abi;
    system_call call = {
        (int32_t)usp_load32(regset.data + (size_t)abi->call_number_word * arch->word_size),
        .result_at = offset_in_regset(arch, abi->result)};
    const uint8_t *result = regset.data + call.result_at;
    call.result = arch->word_size == 8 ? (int64_t)usp_load64(result) : (int32_t)usp_load32(result);
    call.is_close = call.number == abi->close;
    return call;
}

/* Where the kernel has forgotten the call, it has moved back onto one that it will make again. */
static usp_activity activity_by_code(uint32_t thread, const usp_arch *arch, usp_span regset) {
    const usp_linux_abi *abi = arch->linux_abi;
    uint64_t pc = usp_load_word(regset.data + offset_in_regset(arch, arch->pc), arch->word_size);
    for (size_t back = 0; back <= abi->system_call_size; back += abi->system_call_size) {
        long code = ptrace(PTRACE_PEEKTEXT, (pid_t)thread, (void *)(uintptr_t)(pc - back), NULL);
        if (memcmp(&code, abi->system_call, abi->system_call_size) == 0)
            return back ? USP_IN_SYSTEM_CALL : USP_IN_WAIT;
    }
    return USP_IN_OWN_CODE;
}

usp_activity usp_tracee_activity(uint32_t thread) {
    uint64_t words[64];
    usp_span regset = read_regset(thread, NT_PRSTATUS, words, sizeof words);
    const usp_arch *arch = arch_of(regset);
    if (arch && !arch->linux_abi->call_number_word)
        return activity_by_code(thread, arch, regset);
    system_call call = call_in(regset);
    if (call.number < 0)
        return USP_IN_OWN_CODE;
    bool was_interrupted =
        call.result == -EINTR || (call.result <= -FIRST_RESTART && call.result >= -LAST_RESTART);
    return was_interrupted ? USP_IN_WAIT : USP_IN_SYSTEM_CALL;
}

/* A thread that ran when it was chosen may enter a call such as epoll_wait before it stops, which
 * then fails with EINTR. This has it made again, as the kernel does for most calls by itself. A
 * real signal with a handler still interrupts it. close is left alone, since it has had its effect.
 */
static void resume_interrupted_call(uint32_t thread) {
    uint64_t words[64];
    usp_span regset = read_regset(thread, NT_PRSTATUS, words, sizeof words);
    system_call call = call_in(regset);
    if (call.number < 0 || call.result != -EINTR || call.is_close)
        return;
    memcpy((uint8_t *)words + call.result_at, &(int64_t){-RESTART_UNLESS_HANDLED},
           arch_of(regset)->word_size);
    ptrace(PTRACE_SETREGSET, (pid_t)thread, (void *)NT_PRSTATUS,
           &(struct iovec){words, regset.size});
}

uint64_t usp_tracee_local_storage(uint32_t thread) {
    uint64_t words[64];
    const usp_arch *arch = arch_of(read_regset(thread, NT_PRSTATUS, words, sizeof words));
    const usp_linux_abi *abi = arch ? arch->linux_abi : NULL;
    if (abi && abi->thread_pointer_regset) {
        size_t size = (abi->thread_pointer_word + (size_t)1) * arch->word_size;
        usp_span set = read_regset(thread, abi->thread_pointer_regset, words, size);
        if (set.size == size)
            return usp_load_word(set.data + size - arch->word_size, arch->word_size);
    }
    /* C libraries keep the head of a thread's robust futexes in its control block. */
    void *head = NULL;
    size_t size;
    syscall(SYS_get_robust_list, (pid_t)thread, (void *)&head, &size);
    return (uintptr_t)head;
}

uint64_t usp_tracee_authentication_mask(uint32_t thread) {
    uint32_t regset = usp_arch_for(USP_HOST_CPU)->linux_abi->authentication_regset;
    uint64_t data_and_code[2] = {0};
    if (regset)
        read_regset(thread, regset, data_and_code, sizeof data_and_code);
    return data_and_code[1];
}

static usp_status fail_gone(usp_error *error) {
    return usp_fail(error, USP_ERROR_NOT_FOUND, "it does not exist, or has exited");
}

static usp_status fail_refused(uint32_t thread, usp_error *error) {
    uint32_t tracer = usp_proc_tracer(thread);
    if (tracer)
        return usp_fail(error, USP_ERROR_PERMISSION,
                        "it is already traced by %" PRIu32 "; detach that debugger first", tracer);
    return usp_fail(error, USP_ERROR_PERMISSION,
                    "tracing it is not permitted. Run as root or with CAP_SYS_PTRACE, or as its "
                    "owner with the sysctl kernel.yama.ptrace_scope set to 0");
}

/* PTRACE_SEIZE, unlike PTRACE_ATTACH, sends no signal that the process could see or be left with.
 * It refuses a main thread that dies of another's exec. That one then has its id, and may be ours
 * already. */
static bool take_hold(uint32_t id) {
    enum { MOST_ATTEMPTS = 16 };
    for (int attempt = 1; ptrace(PTRACE_SEIZE, (pid_t)id, NULL, NULL) != 0; attempt++) {
        if (errno != EPERM || attempt == MOST_ATTEMPTS)
            return false;
        if (usp_proc_tracer(id) == (uint32_t)syscall(SYS_gettid))
            break;
    }
    ptrace(PTRACE_INTERRUPT, (pid_t)id, NULL, NULL);
    return true;
}

static usp_status seize(trace *state, uint32_t id) {
    if (!usp_vector_reserve(&state->threads, 1))
        return usp_fail_no_memory(state->error);
    usp_tracee thread = {.id = id,
                         .is_spared = state->request->spares && state->request->spares(id)};
    thread.has_exited = !thread.is_spared && !take_hold(id);
    if (thread.has_exited && errno != ESRCH && !usp_proc_has_exited(id))
        return fail_refused(id, state->error);
    state->threads.items[state->threads.count++] = thread;
    return USP_OK;
}

/* Asks the thread instead of calling waitpid, which could take an exit status from a host that is
 * its parent. Leaving the stop unreported also keeps its signal pending, should we be killed. */
static void poll_thread(usp_tracee *thread, bool is_main, bool suspects_exit) {
    enum { EVENT_STOP = 128 };
    siginfo_t cause;
    thread->is_stopped = ptrace(PTRACE_GETSIGINFO, (pid_t)thread->id, NULL, &cause) == 0;
    if (thread->is_stopped) {
        thread->signal = cause.si_code >> 8 == EVENT_STOP ? 0 : cause.si_signo;
        resume_interrupted_call((uint32_t)thread->id);
    } else if (suspects_exit && usp_proc_has_exited((uint32_t)thread->id)) {
        thread->has_exited = true;
    } else if (suspects_exit && is_main && !usp_proc_tracer((uint32_t)thread->id)) {
        take_hold((uint32_t)thread->id); /* An exec has given its id to another thread. */
    }
}

static bool is_awaited(const usp_tracee *thread) {
    return !thread->is_stopped && !thread->has_exited && !thread->is_spared;
}

static uint64_t deadline_of(const usp_trace_request *request) {
    return usp_now_ns() + (uint64_t)request->timeout_ms * 1000000;
}

static void await_threads(uint32_t pid, usp_tracee *threads, size_t count, uint64_t deadline) {
    for (unsigned attempt = 0;; attempt++) {
        bool is_waiting = false;
        for (size_t i = 0; i < count; i++) {
            if (is_awaited(&threads[i]))
                poll_thread(&threads[i], threads[i].id == pid, attempt % 16 == 15);
            is_waiting |= is_awaited(&threads[i]);
        }
        if (!is_waiting || usp_now_ns() > deadline)
            return;
        usp_back_off(attempt);
    }
}

static void await_stops(trace *state) {
    await_threads(state->request->pid, state->threads.items, state->threads.count, state->deadline);
}

void usp_tracee_stop(const usp_trace_request *request, usp_tracee *thread) {
    thread->is_spared = false;
    thread->has_exited = !take_hold((uint32_t)thread->id);
    await_threads(request->pid, thread, 1, deadline_of(request));
}

void usp_tracee_run_on(const usp_trace_request *request, usp_tracee *thread, long ns) {
    ptrace(PTRACE_DETACH, (pid_t)thread->id, NULL, (void *)(intptr_t)thread->signal);
    *thread = (usp_tracee){thread->id, .is_spared = true};
    nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
    if (!request->spares || !request->spares((uint32_t)thread->id))
        usp_tracee_stop(request, thread);
}

/* Threads that still ran may have started others, so list them until none is new. */
static usp_status stop_all(trace *state) {
    usp_thread_ids ids = {0};
    usp_status status = USP_OK;
    size_t known;
    do {
        known = state->threads.count;
        int problem = usp_proc_threads(state->request->pid, &ids);
        if (problem && (!known || problem == ENOMEM))
            status = problem == ENOENT ? fail_gone(state->error)
                                       : usp_fail_errno(state->error, problem, "its threads");
        for (size_t i = 0; !problem && status == USP_OK && i < ids.count; i++) {
            const usp_tracee *threads = state->threads.items;
            size_t before = usp_count_up_to(threads, known, sizeof *threads, ids.items[i]);
            if (!before || threads[before - 1].id != ids.items[i])
                status = seize(state, ids.items[i]);
        }
        await_stops(state);
        usp_sort_by_key(state->threads.items, state->threads.count, sizeof(usp_tracee));
    } while (status == USP_OK && state->threads.count > known && usp_now_ns() < state->deadline);
    usp_free(ids.items);
    return status;
}

static usp_status stop_chosen(trace *state) {
    usp_status status = USP_OK;
    for (size_t i = 0; status == USP_OK && i < state->request->thread_count; i++)
        status = seize(state, state->request->threads[i]);
    await_stops(state);
    return status;
}

static void *run_trace(void *context) {
    trace *state = context;
    usp_trace_request *request = state->request;
    uint64_t start = usp_now_ns();
    state->deadline = deadline_of(request);
    state->status = request->threads ? stop_chosen(state) : stop_all(state);
    size_t alive = 0;
    for (size_t i = 0; i < state->threads.count; i++)
        if (!state->threads.items[i].has_exited)
            state->threads.items[alive++] = state->threads.items[i];
    if (state->status == USP_OK)
        state->status = alive ? request->while_stopped(request->context, state->threads.items,
                                                       alive, state->error)
                              : fail_gone(state->error);
    for (size_t i = 0; i < alive; i++) {
        const usp_tracee *thread = &state->threads.items[i];
        if (thread->is_stopped)
            ptrace(PTRACE_DETACH, (pid_t)thread->id, NULL, (void *)(intptr_t)thread->signal);
    }
    request->pause_ns = usp_now_ns() - start;
    return NULL;
}

/* An exec waits until the threads that it has killed are reaped, which only we can do for those
 * that we trace, and meanwhile the kernel holds up our PTRACE_SEIZE of the others. The main thread,
 * which is listed first, is left alone: its status is its parent's. */
static void reap_dead_threads(uint32_t pid) {
    usp_thread_ids ids = {0};
    siginfo_t ignored;
    if (usp_proc_threads(pid, &ids) == 0)
        for (size_t i = 1; i < ids.count; i++)
            if (usp_proc_state(ids.items[i]).activity == 'Z')
                waitid(P_PID, ids.items[i], &ignored, WEXITED | WNOHANG | __WALL);
    usp_free(ids.items);
}

static void await_tracer(pthread_t tracer, uint32_t pid) {
    enum { PATIENCE_NS = 50000000, SECOND_NS = 1000000000 };
    for (;; reap_dead_threads(pid)) {
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += (limit.tv_nsec + PATIENCE_NS) / SECOND_NS;
        limit.tv_nsec = (limit.tv_nsec + PATIENCE_NS) % SECOND_NS;
        if (pthread_timedjoin_np(tracer, NULL, &limit) != ETIMEDOUT)
            return;
    }
}

usp_status usp_with_process_stopped(usp_trace_request *request, usp_error *error) {
    if (request->pid == (uint32_t)getpid())
        return usp_fail(error, USP_ERROR_ARGUMENT, "a process cannot stop itself; see self.h");
    /* A thread that never stops cannot be detached, but is released when its tracer ends. So the
     * tracer is a thread of its own, which takes none of the host's signals. */
    trace state = {.request = request, .error = error};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t tracer;
    int problem = pthread_create(&tracer, NULL, run_trace, &state);
    /* Each thread that stops sends a SIGCHLD, which would wake this one. */
    sigset_t waiting = before;
    sigaddset(&waiting, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &waiting, NULL);
    if (!problem)
        await_tracer(tracer, request->pid);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (problem)
        return usp_fail_errno(error, problem, "starting a thread to trace it");
    usp_free(state.threads.items);
    return state.status;
}
