#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/memfd.h>

enum { FIRST_SIZE = 64 << 10, LARGEST_SIZE = 1 << 30, PAGE_MULTIPLE = 64 << 10 };

static bool send_tally(int file, const char *contact) {
    const char *secret = strchr(contact, ':');
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = secret ? (size_t)(secret++ - contact) : 0;
    if (!length || length >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path + 1, contact, length);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof file)];
    } control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof file);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen =
                                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length),
                             .msg_iov = &(struct iovec){(void *)secret, strlen(secret)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int channel = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (channel < 0)
        return false;
    bool is_sent = TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) >= 0;
    close(channel);
    return is_sent;
}

/* The file has its full size from the start, since a program may close any descriptor that we keep.
 * Pages cost nothing until they are written. */
static bool map_and_send(store *self, int file, const char *contact) {
    struct rlimit limit;
    self->capacity = LARGEST_SIZE;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < LARGEST_SIZE)
        self->capacity = (size_t)limit.rlim_cur / PAGE_MULTIPLE * PAGE_MULTIPLE;
    if (self->capacity < FIRST_SIZE || ftruncate(file, (off_t)self->capacity) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0)
        return false;
    void *pages = mmap(NULL, FIRST_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    void *header = mmap(NULL, sizeof(usp_tally), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (pages == MAP_FAILED || header == MAP_FAILED)
        return false;
    madvise(pages, FIRST_SIZE, MADV_DONTFORK);
    madvise(header, sizeof(usp_tally), MADV_DONTFORK);
    self->header = header;
    self->tally = pages;
    self->mapped = FIRST_SIZE;
    self->tally->version = USP_TALLY_VERSION;
    atomic_store(&self->tally->used, sizeof(usp_tally));
    store_heap(self, "malloc");
    store_heap(self, "mmap");
    return send_tally(file, contact);
}

bool store_open(store *self, const char *contact) {
    int file = (int)syscall(SYS_memfd_create, "unspool-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return false;
    bool is_open = map_and_send(self, file, contact);
    close(file);
    return is_open;
}

void *store_reserve(store *self, uint32_t kind, size_t size) {
    size_t used = (size_t)atomic_load_explicit(&self->tally->used, memory_order_relaxed);
    size = (size + 7) / 8 * 8;
    if (size > self->capacity - used)
        return NULL;
    if (used + size > self->mapped) {
        size_t larger = (2 * (used + size)) / PAGE_MULTIPLE * PAGE_MULTIPLE;
        larger = larger < self->capacity ? larger : self->capacity;
        void *pages = mremap(self->tally, self->mapped, larger, MREMAP_MAYMOVE);
        if (pages == MAP_FAILED)
            return NULL;
        self->tally = pages;
        self->mapped = larger;
    }
    usp_tally_entry *entry = store_at(self, (uint32_t)used);
    *entry = (usp_tally_entry){kind, (uint32_t)size};
    return entry;
}

uint32_t store_publish(store *self) {
    uint32_t offset = (uint32_t)atomic_load_explicit(&self->tally->used, memory_order_relaxed);
    const usp_tally_entry *entry = store_at(self, offset);
    atomic_store_explicit(&self->tally->used, offset + entry->size, memory_order_release);
    return offset;
}

unsigned store_heap(store *self, const char *name) {
    usp_tally *tally = self->tally;
    size_t longest = sizeof tally->heaps[0].name - 1;
    for (unsigned i = 0; i < tally->heap_count; i++)
        if (strncmp(tally->heaps[i].name, name, longest) == 0)
            return i;
    if (tally->heap_count == USP_TALLY_HEAPS)
        return NO_HEAP;
    memcpy(tally->heaps[tally->heap_count].name, name, strnlen(name, longest));
    return tally->heap_count++;
}
