#include "session.h"

#include "lock.h"
#include "mappings.h"
#include "side_stack.h"
#include "sites.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

typedef enum { UNSTARTED, RECORDING, OFF } phase;

/* All zeros before it starts, and again in a forked child. One lock puts all changes in an order,
 * without which no moment would be the peak; stacks are taken before it. */
typedef struct {
    timed_lock lock;
    _Atomic phase phase;
    pid_t pid;
    store store;
    sites sites;
    mappings mappings;
    address_map blocks[USP_TALLY_HEAPS];
    side_stacks side_stacks;
} session;

static session *_Atomic current;
static char contact[160];
static bool was_launched;
static _Thread_local bool is_inside;

static void restart_in_child(void);

/* The kernel clears the session for a child that fork's handlers do not reach, as after clone. */
static void start_process(char *variable) {
    session *made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made == MAP_FAILED || strlen(variable) >= sizeof contact || !start_stacks())
        return;
    char *mark = strstr(variable, USP_TALLY_LAUNCHED);
    if ((was_launched = mark != NULL))
        *mark = 0; /* A child that is started in another way must not inherit it. */
    memcpy(contact, variable, strlen(variable) + 1);
    madvise(made, sizeof *made, MADV_WIPEONFORK);
    pthread_atfork(NULL, NULL, restart_in_child);
    atomic_store(&current, made);
}

/* Other libraries allocate before our constructor runs, so whatever comes first starts it. */
static session *start(void) {
    static atomic_flag is_tried = ATOMIC_FLAG_INIT;
    if (!atomic_load(&current) && environ && !atomic_flag_test_and_set(&is_tried)) {
        char *variable = getenv(USP_TALLY_VARIABLE);
        if (variable)
            start_process(variable);
    }
    session *self = atomic_load(&current);
    if (!self || self->phase == OFF)
        return NULL;
    int cancel_state; /* Sending is a point of cancellation, and malloc is none. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&self->lock.mutex);
    if (self->phase == UNSTARTED) {
        self->pid = getpid();
        self->phase =
            sites_start(&self->sites) && store_open(&self->store, contact) ? RECORDING : OFF;
        if (self->phase == RECORDING)
            self->store.header->launches -= was_launched;
        was_launched = false;
    }
    lock_release(&self->lock);
    pthread_setcancelstate(cancel_state, NULL);
    return self->phase == RECORDING ? self : NULL;
}

/* NULL if nothing is to be noted. Otherwise the caller ends with leave. */
static inline session *enter(int *saved_errno) {
    if (is_inside)
        return NULL;
    is_inside = true;
    *saved_errno = errno;
    session *self = atomic_load_explicit(&current, memory_order_acquire);
    if ((self && self->phase == RECORDING) || (self = start()))
        return self;
    errno = *saved_errno;
    is_inside = false;
    return NULL;
}

static inline void leave(int saved_errno) {
    errno = saved_errno;
    is_inside = false;
}

/* The longest work under the lock is growing the table of blocks. */
static __attribute__((noinline)) bool await_lock(session *self) {
    enum { SLOTS_A_MILLISECOND = 4096 };
    if (lock_await(&self->lock, map_room(&self->blocks[MALLOC_HEAP]) / SLOTS_A_MILLISECOND))
        return true;
    self->store.header->lost++;
    return false;
}

static inline bool lock(session *self) {
    return lock_try(&self->lock) || await_lock(self);
}

/* Even a process that never allocates is one that the recorder may have to wait for. */
__attribute__((constructor)) static void announce(void) {
    int saved_errno;
    if (enter(&saved_errno))
        leave(saved_errno);
}

static void restart_in_child(void) {
    session *self = atomic_load(&current);
    if (self && self->phase != UNSTARTED && self->pid != getpid())
        memset(self, 0, sizeof *self); /* Before Linux 4.14. */
    announce();
}

static inline void count_new(session *self, uint32_t offset, size_t size) {
    usp_tally_site *site = store_at(&self->store, offset);
    site->allocated.count++;
    site->allocated.bytes += size;
    store_change(&self->store, offset, 1, size);
}

static inline unsigned number_of(session *self, const char *heap) {
    return heap ? store_heap(&self->store, heap) : MALLOC_HEAP;
}

typedef struct {
    session *self;
    const char *heap;
    uintptr_t address;
    size_t size;
} allocation;

static __attribute__((noinline)) void add_allocation(void *argument, const void *context) {
    const allocation *made = argument;
    session *self = made->self;
    taken_stack stack;
    if (!made->heap)
        map_prefetch(&self->blocks[MALLOC_HEAP], made->address);
    take_stack(&self->sites, context, &stack);
    if (!lock(self))
        return;
    unsigned number = number_of(self, made->heap);
    uint32_t site = number == NO_HEAP ? 0 : site_of(&self->sites, &self->store, number, &stack);
    block *entry = site ? map_entry(&self->blocks[number], made->address) : NULL;
    if (entry && entry->site) /* It was freed in a way that we did not see. */
        store_change(&self->store, entry->site, UINT64_MAX, -entry->size);
    if (entry) {
        *entry = (block){made->address, made->size, site};
        count_new(self, site, made->size);
    } else {
        self->store.header->lost++;
    }
    lock_release(&self->lock);
}

static inline void work_with_room(session *self, side_work *work, void *argument) {
    if (has_room())
        work(argument, NULL);
    else
        work_aside(&self->side_stacks, work, argument);
}

void note_allocated(const char *heap, const void *address, size_t size) {
    int saved_errno;
    session *self = address ? enter(&saved_errno) : NULL;
    if (!self)
        return;
    work_with_room(self, add_allocation, &(allocation){self, heap, (uintptr_t)address, size});
    leave(saved_errno);
}

/* For a change that needs no stack. Unless it is NULL, the caller releases the lock, and leaves. */
static inline session *enter_and_lock(int *saved_errno) {
    session *self = enter(saved_errno);
    if (!self || lock(self))
        return self;
    leave(*saved_errno);
    return NULL;
}

block note_freed(const char *heap, const void *address) {
    int saved_errno;
    session *self = address ? enter_and_lock(&saved_errno) : NULL;
    if (!self)
        return (block){0};
    unsigned number = number_of(self, heap);
    block freed =
        number == NO_HEAP ? (block){0} : map_take(&self->blocks[number], (uintptr_t)address);
    if (freed.site)
        store_change(&self->store, freed.site, UINT64_MAX, -freed.size);
    lock_release(&self->lock);
    leave(saved_errno);
    return freed;
}

void note_kept(block kept) {
    int saved_errno;
    session *self = kept.site ? enter_and_lock(&saved_errno) : NULL;
    if (!self)
        return;
    block *entry = map_entry(&self->blocks[MALLOC_HEAP], kept.address);
    if (entry) {
        *entry = kept;
        store_change(&self->store, kept.site, 1, kept.size);
    }
    lock_release(&self->lock);
    leave(saved_errno);
}

const char *contact_for_children(void) {
    return *contact ? contact : NULL;
}

void note_launches(int count) {
    int saved_errno;
    session *self = enter(&saved_errno);
    if (!self)
        return;
    self->store.header->launches += count;
    leave(saved_errno);
}

static size_t whole_pages(size_t size) {
    size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

static bool remove_pages(session *self, uint64_t address, size_t size) {
    return mappings_remove(&self->mappings, &self->store, address, address + whole_pages(size));
}

typedef struct {
    session *self;
    void (*make)(void *context, mapping_change *change);
    void *context;
    bool needs_stack;
    int saved_errno;
} mapping_call;

static __attribute__((noinline)) void change_mapping(void *argument, const void *context) {
    mapping_call *call = argument;
    session *self = call->self;
    mapping_change change = {0};
    taken_stack stack;
    if (call->needs_stack)
        take_stack(&self->sites, context, &stack);
    bool is_locked = lock(self);
    errno = call->saved_errno;
    call->make(call->context, &change);
    call->saved_errno = errno;
    if (!is_locked)
        return;
    bool was_counted = remove_pages(self, change.old_address, change.old_size);
    remove_pages(self, change.new_address, change.new_size);
    if (call->needs_stack && change.new_size && (was_counted || change.is_counted)) {
        block made = {change.new_address, change.new_size,
                      site_of(&self->sites, &self->store, MMAP_HEAP, &stack)};
        if (made.site && mappings_add(&self->mappings, made))
            count_new(self, made.site, change.new_size);
        else
            self->store.header->lost++;
    }
    lock_release(&self->lock);
}

/* A signal's handler may change mappings too, or jump out of the call that does. */
void note_mapping(void (*make)(void *context, mapping_change *change), void *context,
                  bool needs_stack) {
    mapping_call call = {.make = make, .context = context, .needs_stack = needs_stack};
    sigset_t held, before;
    fill_held_signals(&held);
    pthread_sigmask(SIG_BLOCK, &held, &before);
    if ((call.self = enter(&call.saved_errno))) {
        work_with_room(call.self, change_mapping, &call);
        leave(call.saved_errno);
    } else {
        make(context, &(mapping_change){0});
        if (is_inside && current && current->phase == RECORDING)
            current->store.header->lost++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
