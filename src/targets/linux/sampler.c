/* Starting and following the sampled program. */
#include "targets/linux/sampler.h"
#include "base/retry.h"

#include "base/hash.h"
#include "targets/linux/blocked.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

size_t usp_read_process(uint32_t pid, uint64_t address, void *buffer, size_t size) {
    struct iovec to = {buffer, size}, from = {(void *)(uintptr_t)address, size};
    ssize_t done = process_vm_readv((pid_t)pid, &to, 1, &from, 1, 0);
    if (done < 0 && (errno == EPERM || errno == ENOSYS)) { /* A filter may refuse the call. */
        char path[32];
        (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/mem", pid);
        int file = open(path, O_RDONLY | O_CLOEXEC);
        done = file < 0 ? 0 : pread(file, buffer, size, (off_t)address);
        if (file >= 0)
            close(file);
    }
    return done < 0 ? 0 : (size_t)done;
}

static const char *reach(uint32_t pid, const usp_code_mapping *mapping, usp_arena *arena) {
    usp_file_mapping file = {mapping->range.start, mapping->range.end, .inode = mapping->inode,
                             .path = mapping->path};
    return usp_proc_mapped_path(pid, &file, arena);
}

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t version_of(uint32_t pid, const usp_code_mapping *mapping) {
    usp_arena arena = {0};
    const char *reached = reach(pid, mapping, &arena);
    struct stat facts;
    bool exists = mapping->path[0] == '/' && stat(reached ? reached : mapping->path, &facts) == 0;
    usp_arena_free(&arena);
    if (!exists)
        return 0;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    /* A running program cannot be written, but its file's status changes when it is deleted. */
    uint64_t age = nanoseconds(now) - nanoseconds(reached ? facts.st_mtim : facts.st_ctim);
    if (mapping->time && age < usp_now_ns() - mapping->time)
        return USP_OVERWRITTEN;
    return usp_hash_step(nanoseconds(facts.st_ctim), (uint64_t)facts.st_size) / 2;
}

static const usp_live_access live_access = {usp_read_process, reach, version_of, usp_proc_perf_map};

static usp_span span_of(const char *text) {
    return (usp_span){(const uint8_t *)text, strlen(text) + 1};
}

usp_status usp_report_mappings(usp_linux_sampler *sampler, uint32_t pid, uint32_t thread) {
    usp_arena arena = {0};
    usp_file_mappings mappings = {0};
    usp_error *error = sampler->common->error;
    usp_status status =
        usp_proc_mappings(thread, &arena, &mappings) == ENOMEM ? usp_fail_no_memory(error) : USP_OK;
    sampler->mapping_ends.count = 0;
    for (size_t i = 0; status == USP_OK && i < mappings.count; i++) {
        const usp_file_mapping *mapping = &mappings.items[i];
        usp_event event = {USP_EVENT_MAP,
                           .pid = pid,
                           .address = mapping->start,
                           .length = mapping->end - mapping->start,
                           .offset = mapping->offset,
                           .inode = mapping->inode,
                           .text = span_of(mapping->path)};
        if (!usp_vector_push(&sampler->mapping_ends, mapping->end))
            status = usp_fail_no_memory(error);
        else if (mapping->protection == USP_PROTECTION_EXECUTABLE)
            status = usp_machine_apply(&sampler->machine, &event, error);
    }
    usp_free(mappings.items);
    usp_arena_free(&arena);
    return status;
}

usp_status usp_report_thread(usp_linux_sampler *sampler, uint32_t pid, uint32_t thread) {
    char name[80];
    size_t size = usp_proc_read(thread, "comm", name, sizeof name);
    if (!size)
        return USP_OK;
    name[size - 1] = 0;
    usp_event event = {USP_EVENT_NAME, .pid = pid, .tid = thread, .text = span_of(name)};
    return usp_machine_apply(&sampler->machine, &event, sampler->common->error);
}

static bool is_among(const usp_thread_ids *ids, uint32_t id) {
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return false;
}

bool usp_find_family(usp_linux_sampler *sampler) {
    usp_thread_ids all = {0}, *family = &sampler->family;
    usp_interner strangers = {0};
    bool has_memory = usp_proc_processes(&all) != ENOMEM;
    size_t kept = 0;
    for (size_t i = 0; i < family->count; i++)
        if (is_among(&all, family->items[i]) || family->items[i] == sampler->common->status.pid)
            family->items[kept++] = family->items[i];
    family->count = kept;
    for (size_t i = 0; has_memory && i < all.count; i++) {
        uint32_t pid = all.items[i];
        if (pid == (uint32_t)getpid() || is_among(family, pid))
            continue;
        bool is_kin = !usp_intern_find(&sampler->strangers, &pid, sizeof pid) &&
                      is_among(family, usp_proc_state(pid).parent);
        has_memory =
            is_kin ? usp_vector_push(family, pid) : usp_intern(&strangers, &pid, sizeof pid) != 0;
    }
    usp_interner_free(&sampler->strangers);
    sampler->strangers = strangers;
    usp_free(all.items);
    return has_memory;
}

/* The main thread may exit before the others. */
static bool seems_gone(uint32_t pid) {
    usp_thread_ids threads = {0};
    bool is_gone =
        usp_proc_has_exited(pid) && (usp_proc_threads(pid, &threads) || threads.count <= 1);
    usp_free(threads.items);
    return is_gone;
}

/* It also seems so for a moment when another thread calls exec, and takes over its id. */
bool usp_has_exited(uint32_t pid) {
    if (pid && kill((pid_t)pid, 0) != 0 && errno == ESRCH)
        return true;
    for (int look = 0; look < 3; look++) {
        if (!seems_gone(pid))
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return true;
}

static uint64_t ns_of(struct timeval time) {
    return (uint64_t)time.tv_sec * USP_NS_PER_SECOND + (uint64_t)time.tv_usec * 1000;
}

static uint32_t count_survivors(const usp_linux_sampler *sampler) {
    const usp_thread_ids *family = &sampler->family;
    uint32_t count = 0, first = sampler->common->status.pid;
    for (size_t i = 0; i < family->count; i++)
        count += family->items[i] != first && !seems_gone(family->items[i]);
    for (uint32_t id = 1; id <= usp_interned_count(&sampler->machine.processes); id++) {
        const usp_process *process = usp_machine_process_at(&sampler->machine, id);
        count += process && process->thread_count && process->pid != first &&
                 !is_among(family, process->pid) && !seems_gone(process->pid);
    }
    return count;
}

/* We hear of a new process a little late, so there must be none twice. */
static bool are_children_gone(usp_linux_sampler *sampler) {
    if (usp_now_ns() - sampler->counted_ns >= USP_TICK_NS) {
        sampler->counted_ns = usp_now_ns();
        sampler->common->status.survivors = count_survivors(sampler);
        sampler->empty_counts = sampler->common->status.survivors ? 0 : sampler->empty_counts + 1;
    }
    return sampler->empty_counts >= 2;
}

static bool has_first_exited(usp_linux_sampler *sampler) {
    enum { KILLED = 128 };
    usp_sampler_status *status = &sampler->common->status;
    int how;
    struct rusage usage;
    pid_t ended =
        sampler->common->options.command ? wait4((pid_t)status->pid, &how, WNOHANG, &usage) : -1;
    if (ended > 0) {
        sampler->command_cpu_ns = ns_of(usage.ru_utime) + ns_of(usage.ru_stime);
        status->has_exited = true;
        status->exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : KILLED + WTERMSIG(how);
    }
    return ended < 0 ? usp_has_exited(status->pid) : ended > 0;
}

bool usp_sampling_is_over(usp_linux_sampler *sampler) {
    usp_sampler *common = sampler->common;
    common->status.samples = sampler->machine.samples;
    sampler->is_first_gone = sampler->is_first_gone || has_first_exited(sampler);
    return !usp_sampler_tick(common) ||
           (sampler->is_first_gone &&
            (!(common->options.flags & USP_SAMPLER_CHILDREN) || are_children_gone(sampler)));
}

/* The child waits for a byte before its exec, and answers only if that fails. */
static usp_status fork_command(usp_sampler *sampler, char **environment, int *channel) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return usp_fail_errno(sampler->error, errno, "starting the command");
    pid_t child = fork();
    int problem = errno;
    if (!child) {
        enum { NOT_RUN = 127 };
        char go;
        close(ends[0]);
        if (TEMP_FAILURE_RETRY(read(ends[1], &go, 1)) == 1) {
            execvpe(sampler->options.command[0], (char *const *)sampler->options.command,
                    environment ? environment : environ);
            problem = errno;
            send(ends[1], &problem, sizeof problem, MSG_NOSIGNAL);
        }
        _exit(NOT_RUN);
    }
    close(ends[1]);
    *channel = ends[0];
    sampler->status.pid = child < 0 ? 0 : (uint32_t)child;
    return child < 0 ? usp_fail_errno(sampler->error, problem, "starting the command") : USP_OK;
}

/* Lets the child run if all is well, and otherwise has it exit. */
static usp_status release_command(usp_sampler *sampler, int channel, usp_status status) {
    int problem = 0;
    if (status == USP_OK && send(channel, "", 1, MSG_NOSIGNAL) == 1 &&
        TEMP_FAILURE_RETRY(read(channel, &problem, sizeof problem)) > 0)
        status = usp_fail_errno(sampler->error, problem, sampler->options.command[0]);
    close(channel);
    if (status != USP_OK && sampler->status.pid)
        (void)TEMP_FAILURE_RETRY(waitpid((pid_t)sampler->status.pid, NULL, 0));
    return status;
}

/* Leaves `*events` NULL if ptrace is to be used. */
static usp_status choose_method(usp_linux_sampler *sampler, usp_perf_events **events) {
    usp_sampler *common = sampler->common;
    uint32_t pid = common->status.pid;
    if (pid == (uint32_t)getpid())
        return usp_fail(common->error, USP_ERROR_ARGUMENT, "a process cannot sample itself");
    if (usp_has_exited(pid))
        return usp_fail(common->error, USP_ERROR_NOT_FOUND,
                        "process %" PRIu32 ": it does not exist, or has exited", pid);
    if (!usp_vector_push(&sampler->family, pid) || !usp_find_family(sampler))
        return usp_fail_no_memory(common->error);
    if (common->options.method != USP_SAMPLER_SUSPEND &&
        !(common->options.flags & USP_SAMPLER_WALL)) {
        usp_sampler_start(common, USP_SAMPLER_PERF);
        usp_status status = usp_perf_events_open(sampler, events);
        if (status == USP_OK || status == USP_ERROR_NO_MEMORY ||
            common->options.method == USP_SAMPLER_PERF)
            return status;
        usp_perf_events_close(*events);
        *events = NULL;
        common->status.gaps = 0;
        common->status.fallback = status == USP_ERROR_PERMISSION ? "perf events are not permitted"
                                  : status == USP_ERROR_LIMIT
                                      ? "perf events need more locked memory"
                                      : "perf events could not be opened";
    }
    usp_sampler_start(common, USP_SAMPLER_SUSPEND);
    return USP_OK;
}

usp_status usp_host_sample(usp_sampler *common) {
    usp_linux_sampler sampler = {.common = common};
    usp_machine *machine = &sampler.machine;
    usp_machine_init(machine);
    machine->cpu = usp_kernel_cpu();
    machine->provider = (usp_provider){common->options.provider, common->options.provider_context};
    machine->live = &live_access;
    machine->is_monotonic = true;
    machine->sink = common->options;

    int channel = -1;
    usp_perf_events *events = NULL;
    usp_heap_watch *heap = NULL;
    usp_status status =
        common->options.method == USP_SAMPLER_HEAP ? usp_heap_watch_open(&sampler, &heap) : USP_OK;
    if (status == USP_OK && common->options.command)
        status = fork_command(common, sampler.environment, &channel);
    if (status == USP_OK && heap)
        usp_sampler_start(common, USP_SAMPLER_HEAP);
    else if (status == USP_OK)
        status = choose_method(&sampler, &events);
    if (channel >= 0)
        status = release_command(common, channel, status);
    if (status == USP_OK)
        status = heap     ? usp_heap_watch_run(heap)
                 : events ? usp_perf_events_run(events)
                          : usp_sample_by_ptrace(&sampler);
    usp_heap_watch_close(heap);
    usp_perf_events_close(events);
    common->status.survivors = count_survivors(&sampler);
    common->status.samples = machine->samples;
    usp_free(sampler.family.items);
    usp_free(sampler.mapping_ends.items);
    usp_interner_free(&sampler.strangers);
    return usp_machine_finish(machine, status, common->error);
}
