#include "sites.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct scratch {
    size_t last_depth;
    uint64_t last[USP_TALLY_DEPTH]; /* The frames of the last site, outermost first. */
    usp_sample_frame frames[USP_TALLY_DEPTH];
    uint64_t walked[USP_TALLY_DEPTH];
    void *deep[USP_TALLY_DEPTH];
};

/* A full table is followed by a larger one. A stack that is in both has two sites, which add up. */
enum { MOST_TABLES = 256 };
static usp_stack_table *tables[MOST_TABLES];
static atomic_uint table_count;
static usp_trail *trail;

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

bool start_stacks(void) {
    return usp_self_init() == USP_OK && usp_trail_create(0, &trail, NULL) == USP_OK && add_table();
}

static usp_stack_table *newest_table(void) {
    return tables[atomic_load_explicit(&table_count, memory_order_acquire) - 1];
}

void intern_stack(taken_stack *stack) {
    stack->table = newest_table();
    stack->id = stack->depth < USUAL_DEPTH
                    ? usp_stack_table_intern_pointers(stack->table, stack->pcs, stack->depth)
                    : 0;
}

bool sites_start(sites *self) {
    static uint64_t started;
    self->number = ++started;
    return (self->scratch = private_pages(sizeof *self->scratch)) != NULL;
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

/* usp_backtrace does not tell why it ended, so a new stack is walked once more. */
static usp_stop_reason how_the_stack_ends(struct scratch *scratch) {
    usp_registers registers;
    usp_walk_options options = {.size = sizeof options, .flags = USP_WALK_NO_SCAN, .trail = trail};
    usp_stop stop;
    usp_self_registers(&registers);
    usp_walk(usp_self_space(), &registers, &options, scratch->walked, USP_TALLY_DEPTH, &stop);
    return stop.reason;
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
                         uint32_t id) {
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
    site->stop = (uint8_t)how_the_stack_ends(scratch);
    site->thread = (uint16_t)own_thread.number;
    site->shared = (uint32_t)shared;
    for (size_t i = 0; i < fresh; i++)
        ((uint64_t *)(site + 1))[i] = scratch->last[scratch->last_depth - 1 - i];
    refresh_thread_name(self, tally);
    return store_publish(tally);
}

/* For a stack that was too deep, or did not fit its table. */
static uint32_t intern_again(sites *self) {
    void **pcs = self->scratch->deep;
    size_t depth = usp_backtrace(pcs, USP_TALLY_DEPTH);
    uint32_t id = usp_stack_table_intern_pointers(newest_table(), pcs, depth);
    return id || !add_table() ? id : usp_stack_table_intern_pointers(newest_table(), pcs, depth);
}

uint32_t site_of(sites *self, store *tally, unsigned heap, const taken_stack *stack) {
    if (own_thread.sites_number != self->number) {
        if (!(own_thread.number = number_thread(self, tally)))
            return 0;
        own_thread.sites_number = self->number;
        own_thread.site_count = 0;
    }
    uint64_t id = stack->id && stack->table == newest_table() ? stack->id : intern_again(self);
    uint64_t table = atomic_load_explicit(&table_count, memory_order_relaxed) - 1;
    uint64_t key = table << 56 | (uint64_t)heap << 48 | (uint64_t)own_thread.number << 32 | id << 8;
    block *known = id ? map_entry(&self->known, key) : NULL;
    if (known && !known->site)
        known->site = add_site(self, tally, heap, tables[table], (uint32_t)id);
    return known ? known->site : 0;
}
