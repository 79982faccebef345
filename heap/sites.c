#include "sites.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A stack's hash leads to its site in one cache line, where the stack table takes one for each
 * eight frames. */
typedef struct {
    uint64_t hash;
    uint32_t site;
    uint16_t thread, heap;
} recent_site;

enum { RECENT_SITES = 1 << 16 };

#if UINTPTR_MAX > UINT32_MAX
__extension__ typedef unsigned __int128 double_word;
#else
typedef uint64_t double_word;
#endif

struct scratch {
    recent_site recent[RECENT_SITES];
    char path[PATH_MAX];
    size_t last_depth;
    uint64_t last[USP_TALLY_DEPTH]; /* The frames of the last site, outermost first. */
    usp_sample_frame frames[USP_TALLY_DEPTH];
    void *deep[USP_TALLY_DEPTH];
};

/* A full table is followed by a larger one. A stack that is in both has two sites, which add up. */
enum { MOST_TABLES = 256 };
static usp_stack_table *tables[MOST_TABLES];
static atomic_uint table_count;
static uintptr_t keys[USUAL_DEPTH];
static atomic_uint unloads_begun, unloads_ended;

static _Thread_local struct {
    uint64_t sites_number;
    uint32_t number, site_count;
} own_thread;

static bool add_table(void) {
    unsigned count = atomic_load(&table_count);
    usp_stack_table_options room = {.size = sizeof room, .max_stacks = count ? 1 << 20 : 1 << 16};
    for (; count < MOST_TABLES && room.max_stacks >= 1 << 12; room.max_stacks /= 4) {
        if (usp_stack_table_create(&room, &tables[count], NULL) == USP_OK) {
            atomic_store(&table_count, count + 1);
            return true;
        }
    }
    return false;
}

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

bool start_stacks(void) {
    for (size_t i = 0; i < USUAL_DEPTH; i++)
        keys[i] = (uintptr_t)mix(mix(mix(i, 1), 2), 3);
    return usp_self_init() == USP_OK && add_table();
}

static usp_stack_table *newest_table(void) {
    return tables[atomic_load_explicit(&table_count, memory_order_acquire) - 1];
}

int while_unloading(int (*unload)(void *library), void *library) {
    atomic_fetch_add(&unloads_begun, 1);
    int result = unload(library);
    atomic_fetch_add(&unloads_ended, 1);
    return result;
}

static inline recent_site *recent_for(const sites *self, uint64_t hash) {
    return &self->scratch->recent[((hash >> 32) + own_thread.number) % RECENT_SITES];
}

/* The NH hash: one multiplication for two frames, and none waits for another. */
void hash_stack(const sites *self, taken_stack *stack) {
    unsigned unloads = atomic_load(&unloads_ended);
    double_word sum = 0;
    stack->hash = 0;
    if (stack->depth >= USUAL_DEPTH || unloads != atomic_load(&unloads_begun))
        return;
    stack->pcs[stack->depth] = NULL;
    for (size_t i = 0; i < stack->depth; i += 2)
        sum += (double_word)((uintptr_t)stack->pcs[i] + keys[i]) *
               ((uintptr_t)stack->pcs[i + 1] + keys[i + 1]);
    stack->hash = mix(mix(mix(unloads, 0), (uint64_t)sum),
                      (uint64_t)(sum >> 32 >> (8 * sizeof(uintptr_t) - 32)));
    __builtin_prefetch(recent_for(self, stack->hash));
}

bool sites_start(sites *self) {
    static uint64_t started;
    self->number = ++started;
    if ((self->scratch = private_pages(sizeof *self->scratch)))
        madvise(self->scratch, sizeof *self->scratch, MADV_HUGEPAGE);
    return self->scratch != NULL;
}

/* A thread for each request would multiply the sites without end, so late ones share a number. */
static uint32_t number_thread(sites *self, store *tally) {
    if (self->thread_count == MOST_THREADS)
        return MOST_THREADS;
    usp_tally_thread *thread = store_reserve(tally, USP_TALLY_THREAD, sizeof *thread);
    if (!thread)
        return 0;
    if (++self->thread_count == MOST_THREADS)
        memcpy(thread->name, "later threads", sizeof "later threads");
    else
        thread->id = (uint64_t)syscall(SYS_gettid);
    self->threads[self->thread_count] = store_publish(tally);
    return self->thread_count;
}

/* Threads are named early in their lives, and asking takes a system call. */
static void refresh_thread_name(const sites *self, const store *tally) {
    enum { OFTEN = 64 };
    usp_tally_thread *thread = store_at(tally, self->threads[own_thread.number]);
    uint32_t count = own_thread.site_count++;
    if (thread->id && (count < OFTEN || count % OFTEN == 0))
        prctl(PR_GET_NAME, thread->name);
}

/* 0 if there is no room. The stack tables keep each module, so its handle is never used again. */
static uint32_t number_module(sites *self, store *tally, const usp_module *module) {
    block *known = map_entry(&self->modules, (uintptr_t)module);
    if (!known || known->site || self->module_count == UINT16_MAX)
        return known ? known->site : 0;
    usp_module_info info = {.size = sizeof info};
    usp_module_describe(module, &info);
    const char *path = *info.path ? info.path : info.name;
    /* The loader keeps a relative path as it was given. */
    if (*path != '/' && strchr(path, '/') && realpath(path, self->scratch->path))
        path = self->scratch->path;
    size_t id_size = strlen(info.code_id) + 1, path_size = strlen(path) + 1;
    usp_tally_module *entry =
        store_reserve(tally, USP_TALLY_MODULE, sizeof *entry + id_size + path_size);
    if (!entry)
        return 0;
    entry->base = info.base;
    entry->length = info.length;
    memcpy(entry + 1, info.code_id, id_size);
    memcpy((char *)(entry + 1) + id_size, path, path_size);
    store_publish(tally);
    return known->site = ++self->module_count;
}

/* Makes the stack the last one, without the frames of this library. Returns how many outer frames
 * it shares with the one before. */
static size_t replace_last(sites *self, store *tally, const uint64_t *pcs, size_t depth) {
    struct scratch *scratch = self->scratch;
    const usp_sample_frame *frames = scratch->frames;
    usp_locate_frames(usp_self_space(), pcs, depth, USP_FRAME_AFTER_CALL, scratch->frames);
    size_t own = 0, shared = 0;
    while (own < depth && frames[own].module == frames[0].module)
        own++;
    uint64_t module = 0;
    for (size_t i = depth, at = 0; i-- > own; at++) {
        if (!at || frames[i].module != frames[i + 1].module)
            module = frames[i].module ? number_module(self, tally, frames[i].module) : 0;
        uint64_t offset = module ? frames[i].offset : pcs[i];
        uint64_t frame =
            module << USP_TALLY_OFFSET_BITS | offset % (UINT64_C(1) << USP_TALLY_OFFSET_BITS);
        shared += shared == at && at < scratch->last_depth && scratch->last[at] == frame;
        scratch->last[at] = frame;
    }
    scratch->last_depth = depth - own;
    return shared;
}

static uint32_t add_site(sites *self, store *tally, unsigned heap, const usp_stack_table *table,
                         uint32_t id, usp_stop_reason stop) {
    struct scratch *scratch = self->scratch;
    size_t depth;
    const uint64_t *pcs = usp_stack_table_get(table, id, &depth);
    size_t shared = replace_last(self, tally, pcs, depth), fresh = scratch->last_depth - shared;
    usp_tally_site *site =
        store_reserve(tally, USP_TALLY_SITE, sizeof *site + fresh * sizeof(uint64_t));
    if (!site) {
        scratch->last_depth = shared;
        return 0;
    }
    site->heap = (uint8_t)heap;
    site->stop = (uint8_t)stop;
    site->thread = (uint16_t)own_thread.number;
    site->shared = (uint32_t)shared;
    for (size_t i = 0; i < fresh; i++)
        ((uint64_t *)(site + 1))[i] = scratch->last[scratch->last_depth - 1 - i];
    refresh_thread_name(self, tally);
    return store_publish(tally);
}

/* For a stack that was too deep, or did not fit its table. */
static uint32_t intern_again(sites *self, taken_stack *stack) {
    void **pcs = self->scratch->deep;
    size_t depth = usp_backtrace_from(stack->context, pcs, USP_TALLY_DEPTH, &stack->stop);
    uint32_t id = usp_stack_table_intern_pointers(newest_table(), pcs, depth);
    return id || !add_table() ? id : usp_stack_table_intern_pointers(newest_table(), pcs, depth);
}

/* A table that has come this far will be filled further, which large pages make cheaper. */
static void enlarge_pages(usp_stack_table *table) {
    usp_stack_table_stats stats = {.size = sizeof stats};
    usp_stack_table_describe(table, &stats);
    madvise(table, (size_t)stats.bytes, MADV_HUGEPAGE);
}

static __attribute__((noinline)) uint32_t find_site(sites *self, store *tally, unsigned heap,
                                                    taken_stack *stack) {
    enum { MANY_STACKS = 2048 };
    uint64_t id = stack->depth < USUAL_DEPTH
                      ? usp_stack_table_intern_pointers(newest_table(), stack->pcs, stack->depth)
                      : 0;
    id = id ? id : intern_again(self, stack);
    uint64_t table = atomic_load_explicit(&table_count, memory_order_relaxed) - 1;
    uint64_t key = table << 56 | (uint64_t)heap << 48 | (uint64_t)own_thread.number << 32 | id << 8;
    block *known = id ? map_entry(&self->known, key) : NULL;
    if (!known || known->site)
        return known ? known->site : 0;
    if (id == MANY_STACKS)
        enlarge_pages(tables[table]);
    return known->site =
               add_site(self, tally, heap, tables[table], (uint32_t)id, stack->stop.reason);
}

uint32_t site_of(sites *self, store *tally, unsigned heap, taken_stack *stack) {
    if (own_thread.sites_number != self->number) {
        if (!(own_thread.number = number_thread(self, tally)))
            return 0;
        own_thread.sites_number = self->number;
        own_thread.site_count = 0;
    }
    recent_site *recent = recent_for(self, stack->hash);
    if (!stack->hash || recent->hash != stack->hash || recent->thread != own_thread.number ||
        recent->heap != heap || !recent->site)
        *recent = (recent_site){stack->hash, find_site(self, tally, heap, stack),
                                (uint16_t)own_thread.number, (uint16_t)heap};
    return recent->site;
}
