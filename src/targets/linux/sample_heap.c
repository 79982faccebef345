/* Recording the heap. Each process that loads the heap library sends us its tally, which we read
 * once the process has exited or has become another program. */
#include "base/text.h"
#include "targets/heap/read_tally.h"
#include "targets/heap/tally.h"
#include "targets/linux/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef F_GET_SEALS /* Before glibc 2.27. */
enum { F_GET_SEALS = 1034, F_SEAL_SHRINK = 2 };
#endif

typedef struct {
    usp_tally_reader reader;
    usp_tally *tally;
    size_t mapped, capacity;
} followed;

struct usp_heap_watch {
    usp_linux_sampler *sampler;
    int socket;
    uint64_t launches; /* It wraps around below zero. */
    char secret[USP_TALLY_SECRET + 1];
    char *variables[3];
    USP_VECTOR(char *) environment;
    USP_VECTOR(followed) processes;
};

/* A variable that is a list, with `item` before what it holds now. */
static char *prefixed(const char *name, const char *item) {
    const char *others = getenv(name);
    return usp_format_string("%s=%s%s%s", name, item, others ? ":" : "", others ? others : "");
}

static bool is_replaced(const usp_heap_watch *watch, const char *old) {
    for (size_t i = 0; i < USP_COUNT(watch->variables); i++)
        if (watch->variables[i] && strncmp(old, watch->variables[i], strcspn(old, "=") + 1) == 0)
            return true;
    return false;
}

static bool make_environment(usp_heap_watch *watch, const char *socket_name) {
    watch->variables[0] = prefixed("LD_PRELOAD", watch->sampler->common->options.heap_library);
    watch->variables[1] =
        usp_format_string(USP_TALLY_VARIABLE "=%s:%s", socket_name, watch->secret);
    /* AddressSanitizer would refuse to start behind any preloaded library. */
    watch->variables[2] = prefixed("ASAN_OPTIONS", "verify_asan_link_order=0");
    for (char **old = environ; old && *old; old++)
        if (!is_replaced(watch, *old) && !usp_vector_push(&watch->environment, *old))
            return false;
    for (size_t i = 0; i < USP_COUNT(watch->variables); i++)
        if (!watch->variables[i] || !usp_vector_push(&watch->environment, watch->variables[i]))
            return false;
    return usp_vector_push(&watch->environment, NULL);
}

usp_status usp_heap_watch_open(usp_linux_sampler *sampler, usp_heap_watch **result) {
    usp_error *error = sampler->common->error;
    const char *library = sampler->common->options.heap_library;
    if (*library != '/' || library[strcspn(library, ": ")])
        return usp_fail(error, USP_ERROR_ARGUMENT,
                        "%s: only an absolute path without colons or spaces can be preloaded",
                        library);
    if (access(library, R_OK) != 0)
        return usp_fail_errno(error, errno, library);
    usp_heap_watch *watch = *result = usp_alloc(1, sizeof *watch);
    if (!watch)
        return usp_fail_no_memory(error);
    watch->sampler = sampler;
    watch->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Bound without a name, a socket gets an abstract one, which leaves no file behind. Anybody can
     * send to it, hence the secret. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    uint8_t random[USP_TALLY_SECRET / 2];
    if (watch->socket < 0 ||
        setsockopt(watch->socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(watch->socket, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(watch->socket, (struct sockaddr *)&address, &size) != 0 ||
        syscall(SYS_getrandom, random, sizeof random, 0) != sizeof random)
        return usp_fail_errno(error, errno, "opening a socket for the command");
    usp_text secret = usp_text_in(watch->secret, sizeof watch->secret);
    usp_text_add_hex(&secret, (usp_span){random, sizeof random}, false);
    if (!make_environment(watch, address.sun_path + 1))
        return usp_fail_no_memory(error);
    sampler->environment = watch->environment.items;
    return USP_OK;
}

/* All that has been published so far. */
static usp_span contents_of(followed *process) {
    size_t used = usp_clamp(atomic_load(&process->tally->used), process->capacity);
    void *pages = used > process->mapped
                      ? mremap(process->tally, process->mapped, used, MREMAP_MAYMOVE)
                      : MAP_FAILED;
    if (pages != MAP_FAILED) {
        process->tally = pages;
        process->mapped = used;
    }
    return (usp_span){(const uint8_t *)process->tally, usp_clamp(used, process->mapped)};
}

static void drop(usp_heap_watch *watch, size_t index) {
    followed *process = &watch->processes.items[index];
    munmap(process->tally, process->mapped);
    usp_free((void *)process->reader.modules.items);
    *process = watch->processes.items[--watch->processes.count];
}

static usp_status finish(usp_heap_watch *watch, size_t index) {
    usp_linux_sampler *sampler = watch->sampler;
    followed *process = &watch->processes.items[index];
    usp_status status = usp_tally_deliver(&process->reader, &sampler->machine, contents_of(process),
                                          sampler->common->error);
    sampler->common->status.lost = sampler->machine.lost;
    watch->launches += (uint64_t)process->tally->launches;
    drop(watch, index);
    return status;
}

static usp_status follow(usp_heap_watch *watch, uint32_t pid, int file) {
    usp_sampler *common = watch->sampler->common;
    struct stat facts;
    int seals = fcntl(file, F_GET_SEALS); /* A file that shrank would make us fault. */
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &facts) != 0 ||
        facts.st_size < (off_t)sizeof(usp_tally))
        return USP_OK;
    usp_status status = USP_OK;
    for (size_t i = watch->processes.count; status == USP_OK && i-- > 0;)
        if (watch->processes.items[i].reader.pid == pid)
            status = finish(watch, i);
    if (status != USP_OK)
        return status;
    void *pages = usp_vector_reserve(&watch->processes, 1)
                      ? mmap(NULL, sizeof(usp_tally), PROT_READ, MAP_SHARED, file, 0)
                      : MAP_FAILED;
    if (pages == MAP_FAILED)
        return usp_fail_no_memory(common->error);
    watch->processes.items[watch->processes.count++] = (followed){
        {.pid = pid}, pages, sizeof(usp_tally), usp_clamp((uint64_t)facts.st_size, INT32_MAX)};
    common->status.heap_processes++;
    if (((usp_tally *)pages)->version != USP_TALLY_VERSION)
        return usp_fail(common->error, USP_ERROR_MISMATCH, "%s is of another release of unspool",
                        common->options.heap_library);
    return USP_OK;
}

/* Takes one message, if one comes in time. */
static usp_status receive(usp_heap_watch *watch, int timeout_ms, bool *has_come) {
    char secret[USP_TALLY_SECRET];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){secret, sizeof secret},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    poll(&(struct pollfd){watch->socket, POLLIN, 0}, 1, timeout_ms);
    ssize_t size = recvmsg(watch->socket, &message, MSG_CMSG_CLOEXEC);
    if (!(*has_come = size >= 0))
        return USP_OK;
    struct ucred sender = {0};
    int files[2] = {-1, -1}; /* Padding leaves room for a second. */
    /* musl's CMSG_NXTHDR mixes signs. */
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wsign-compare"
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS)
            memcpy(&sender, CMSG_DATA(part), sizeof sender);
        if (part->cmsg_type == SCM_RIGHTS)
            memcpy(files, CMSG_DATA(part), usp_clamp(part->cmsg_len - CMSG_LEN(0), sizeof files));
    }
    bool is_ours = size == sizeof secret && memcmp(secret, watch->secret, sizeof secret) == 0;
    usp_status status = is_ours ? follow(watch, (uint32_t)sender.pid, files[0]) : USP_OK;
    for (size_t i = 0; i < USP_COUNT(files) && files[i] >= 0; i++)
        close(files[i]);
    return status;
}

static usp_status receive_all(usp_heap_watch *watch, int timeout_ms) {
    enum { MOST_AT_ONCE = 1024 };
    bool has_come = true;
    usp_status status = USP_OK;
    for (int i = 0; status == USP_OK && has_come && i < MOST_AT_ONCE; i++)
        status = receive(watch, i ? 0 : timeout_ms, &has_come);
    return status;
}

/* Finishes those that have exited if `reaps`, and makes the others the sampler's family. */
static usp_status look_after(usp_heap_watch *watch, bool reaps) {
    usp_linux_sampler *sampler = watch->sampler;
    usp_status status = USP_OK;
    sampler->family.count = 0;
    for (size_t i = watch->processes.count; status == USP_OK && i-- > 0;) {
        followed *process = &watch->processes.items[i];
        if (reaps && usp_has_exited(process->reader.pid))
            status = finish(watch, i);
        else if (!usp_vector_push(&sampler->family, process->reader.pid))
            status = usp_fail_no_memory(sampler->common->error);
        else
            status = usp_tally_find_modules(&process->reader, &sampler->machine,
                                            contents_of(process), sampler->common->error);
    }
    return status;
}

usp_status usp_heap_watch_run(usp_heap_watch *watch) {
    enum { ROUND_MS = 10, LAST_CALL_MS = 20 };
    usp_status status = USP_OK;
    uint64_t reaped_at = usp_now_ns();
    for (bool is_over = false; status == USP_OK && !is_over;) {
        is_over = usp_sampling_is_over(watch->sampler);
        status = receive_all(watch, is_over ? LAST_CALL_MS : ROUND_MS);
        bool reaps = usp_now_ns() - reaped_at > USP_TICK_NS;
        reaped_at = reaps ? usp_now_ns() : reaped_at;
        if (status == USP_OK)
            status = look_after(watch, reaps);
    }
    while (status == USP_OK && watch->processes.count)
        status = finish(watch, 0);
    watch->sampler->common->status.heap_unrecorded =
        watch->launches <= UINT32_MAX ? (uint32_t)watch->launches : 0;
    return status;
}

void usp_heap_watch_close(usp_heap_watch *watch) {
    if (!watch)
        return;
    while (watch->processes.count)
        drop(watch, 0);
    if (watch->socket >= 0)
        close(watch->socket);
    for (size_t i = 0; i < USP_COUNT(watch->variables); i++)
        usp_free(watch->variables[i]);
    usp_free((void *)watch->environment.items);
    usp_free(watch->processes.items);
    usp_free(watch);
}
