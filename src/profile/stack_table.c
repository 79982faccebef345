/* An open-addressed table whose slots are written once. A stack is stored whole before one
 * compare-and-swap publishes it, so nobody ever waits for a writer, who may be the very code that a
 * signal handler interrupted.
 *
 * A library or a JIT's code can make way for another before the stack is named. So the modules of
 * such frames are stored too, and the same addresses in other modules are another stack. */
#include "profile/stack_table.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/os.h"
#include "base/sized.h"
#include "targets/self.h"

typedef struct {
    size_t first; /* In `frames`. */
    size_t count;
    uint32_t hash;
    bool has_modules;
    atomic_bool is_published;
} stored_stack;

struct usp_stack_table {
    size_t bytes, max_stacks, max_frames, slot_mask;
    uint64_t *frames;
    usp_module **modules; /* One for each frame, retained. */
    _Atomic uint64_t *listing;
    stored_stack *stacks;
    _Atomic uint32_t *slots; /* Ids; at most half are taken. */
    /* Apart from the fields that every lookup reads. */
    _Alignas(64) atomic_size_t stack_count;
    atomic_size_t frame_count;
    _Atomic uint64_t dropped;
};

/* One of the two arrays is given. */
typedef struct {
    const uint64_t *pcs;
    void *const *pointers;
    size_t count;
} given_stack;

/* Each table's first page and its count of pages, in one word so that it is read whole. */
enum { PAGE_BITS = 12, COUNT_BITS = 28, MOST_TABLES = 65536 };
static _Atomic uint64_t tables[MOST_TABLES];
static atomic_size_t tables_used;

static bool list(usp_stack_table *table) {
    uint64_t pages = usp_min(usp_align_up(table->bytes, USP_BIT(PAGE_BITS)) >> PAGE_BITS,
                             USP_BIT(COUNT_BITS) - 1);
    uint64_t entry = (uint64_t)(uintptr_t)table >> PAGE_BITS << COUNT_BITS | pages;
    for (size_t i = 0; i < MOST_TABLES; i++) {
        if (atomic_load(&tables[i]) ||
            !atomic_compare_exchange_strong(&tables[i], &(uint64_t){0}, entry))
            continue;
        table->listing = &tables[i];
        for (size_t used = 0;
             used <= i && !atomic_compare_exchange_weak(&tables_used, &used, i + 1);)
            continue;
        return true;
    }
    return false;
}

usp_module *const *usp_modules_of_interned(const uint64_t *pcs) {
    for (size_t i = 0, used = atomic_load(&tables_used); i < used; i++) {
        uint64_t entry = atomic_load(&tables[i]), first = entry >> COUNT_BITS;
        if (((uintptr_t)pcs >> PAGE_BITS) - first >= entry % USP_BIT(COUNT_BITS))
            continue;
        const usp_stack_table *table = (const usp_stack_table *)(uintptr_t)(first << PAGE_BITS);
        return table->modules + (pcs - table->frames);
    }
    return NULL;
}

usp_status usp_stack_table_create(const usp_stack_table_options *given, usp_stack_table **result,
                                  usp_error *error) {
    enum { DEFAULT_STACKS = 1 << 16, MOST_STACKS = 1 << 28, USUAL_DEPTH = 64 };
    usp_stack_table_options options;
    *result = NULL;
    usp_status status = USP_SIZED_READ(usp_stack_table_options, max_frames, &options, given, error);
    if (status != USP_OK)
        return status;
    uint64_t stacks = options.max_stacks ? options.max_stacks : DEFAULT_STACKS;
    uint64_t frames = options.max_frames ? options.max_frames : stacks * USUAL_DEPTH;
    if (stacks > MOST_STACKS || frames > USP_BIT(40))
        return usp_fail(error, USP_ERROR_LIMIT, "a table holds up to 2^28 stacks and 2^40 frames");
    uint64_t slots = USP_BIT(usp_highest_bit(2 * stacks - 1) + 1);
    uint64_t bytes = sizeof **result + frames * (sizeof(uint64_t) + sizeof(usp_module *)) +
                     stacks * sizeof(stored_stack) + slots * sizeof(uint32_t);
    usp_stack_table *table = bytes <= PTRDIFF_MAX ? usp_pages_alloc((size_t)bytes) : NULL;
    if (!table)
        return usp_fail_no_memory(error);
    table->bytes = (size_t)bytes;
    table->max_stacks = (size_t)stacks;
    table->max_frames = (size_t)frames;
    table->slot_mask = (size_t)slots - 1;
    table->frames = (uint64_t *)(table + 1);
    table->modules = (usp_module **)(table->frames + frames);
    table->stacks = (stored_stack *)(table->modules + frames);
    table->slots = (_Atomic uint32_t *)(table->stacks + stacks);
    if (!list(table)) {
        usp_pages_free(table, table->bytes);
        return usp_fail(error, USP_ERROR_LIMIT, "a process can have 65,536 stack tables at once");
    }
    *result = table;
    return USP_OK;
}

void usp_stack_table_destroy(usp_stack_table *table) {
    if (!table)
        return;
    atomic_store(table->listing, 0);
    for (const stored_stack *stack = table->stacks;
         stack < table->stacks + atomic_load(&table->stack_count); stack++)
        for (size_t i = stack->first; stack->has_modules && i < stack->first + stack->count; i++)
            usp_module_release(table->modules[i] == USP_VACANT ? NULL : table->modules[i]);
    usp_pages_free(table, table->bytes);
}

static USP_ALWAYS_INLINE uint64_t pc_at(given_stack stack, size_t index) {
    return stack.pointers ? (uintptr_t)stack.pointers[index] : stack.pcs[index];
}

/* Two lanes, since the multiplications of one would each wait for the last. */
static USP_ALWAYS_INLINE uint32_t hash_of(given_stack stack) {
    uint64_t even = stack.count, odd = stack.count % 2 ? pc_at(stack, stack.count - 1) : 0;
    for (size_t i = 0; i + 1 < stack.count; i += 2) {
        even = usp_hash_step(even, pc_at(stack, i));
        odd = usp_hash_step(odd, pc_at(stack, i + 1));
    }
    return (uint32_t)usp_hash_step(usp_hash_step(0, even), odd);
}

static USP_ALWAYS_INLINE bool holds(const usp_stack_table *table, uint32_t id, given_stack stack,
                                    uint32_t hash) {
    const stored_stack *stored = &table->stacks[id - 1];
    if (stored->hash != hash || stored->count != stack.count)
        return false;
    uint64_t difference = 0;
    for (size_t i = 0; i < stack.count; i++)
        difference |= table->frames[stored->first + i] ^ pc_at(stack, i);
    return !difference;
}

/* Looks up the modules of a stack's frames in turn, once for each run of frames in one module. */
typedef struct {
    given_stack stack;
    usp_space *space;
    bool is_on_stack;
    usp_pin pin;
} module_finder;

static module_finder find_modules_of(given_stack stack) {
    return (module_finder){stack, usp_self_space(),
                           .is_on_stack =
                               stack.pointers && usp_self_has_just_taken(stack.pointers)};
}

/* As usp_modules_of_interned gives it. It is valid until the next call, or until `pin` goes. */
static usp_module *module_of_frame(module_finder *finder, size_t index) {
    uint64_t address = pc_at(finder->stack, index) - (index > 0);
    const usp_module *last = finder->pin.module;
    if (!last || address - last->info.base >= last->info.length) {
        usp_unpin(&finder->pin);
        finder->pin = usp_space_pin_current(finder->space, address, finder->is_on_stack);
    }
    usp_module *module = finder->pin.module;
    if (!module)
        return finder->space->host->finds_new_libraries ? USP_VACANT : NULL;
    return module->is_permanent ? NULL : module;
}

static USP_NOINLINE bool has_same_modules(const usp_stack_table *table, const stored_stack *stored,
                                          given_stack stack) {
    usp_module *const *modules = table->modules + stored->first;
    module_finder finder = find_modules_of(stack);
    size_t i = 0;
    while (i < stack.count && (!modules[i] || modules[i] == module_of_frame(&finder, i)))
        i++;
    usp_unpin(&finder.pin);
    return i == stack.count;
}

static USP_NOINLINE uint32_t hash_with_modules(given_stack stack, uint32_t hash) {
    module_finder finder = find_modules_of(stack);
    uint64_t mixed = hash;
    for (size_t i = 0; i < stack.count; i++)
        mixed = usp_hash_step(mixed, (uintptr_t)module_of_frame(&finder, i));
    usp_unpin(&finder.pin);
    return (uint32_t)mixed;
}

static bool store_modules(usp_module **modules, given_stack stack) {
    module_finder finder = find_modules_of(stack);
    bool has_modules = false;
    for (size_t i = 0; finder.space && i < stack.count; i++) {
        usp_module *module = module_of_frame(&finder, i);
        if (module) /* Pages that stay untouched cost nothing. */
            modules[i] = module == USP_VACANT ? module : usp_module_retain(module);
        has_modules |= module != NULL;
    }
    usp_unpin(&finder.pin);
    return has_modules;
}

/* Never passes the limit, so a stack that is too deep leaves the room to others. */
static bool claim(atomic_size_t *used, size_t amount, size_t limit, size_t *first) {
    *first = atomic_load(used);
    while (amount <= limit - *first)
        if (atomic_compare_exchange_weak(used, first, *first + amount))
            return true;
    return false;
}

static USP_NOINLINE uint32_t store(usp_stack_table *table, given_stack stack, uint32_t hash) {
    size_t first, index;
    if (atomic_load(&table->stack_count) == table->max_stacks ||
        !claim(&table->frame_count, stack.count, table->max_frames, &first) ||
        !claim(&table->stack_count, 1, table->max_stacks, &index))
        return 0;
    for (size_t i = 0; i < stack.count; i++)
        table->frames[first + i] = pc_at(stack, i);
    table->stacks[index].first = first;
    table->stacks[index].count = stack.count;
    table->stacks[index].hash = hash;
    table->stacks[index].has_modules = store_modules(table->modules + first, stack);
    return (uint32_t)index + 1;
}

/* Whoever returns an id marks it, since its writer may have been interrupted before it could. */
static uint32_t published(usp_stack_table *table, uint32_t id) {
    if (!atomic_load(&table->stacks[id - 1].is_published))
        atomic_store(&table->stacks[id - 1].is_published, true);
    return id;
}

static USP_ALWAYS_INLINE uint32_t intern(usp_stack_table *table, given_stack stack) {
    uint32_t hash = hash_of(stack), ours = 0;
    bool has_moved = false;
    for (size_t index = hash;; index++) {
        _Atomic uint32_t *slot = &table->slots[index & table->slot_mask];
        uint32_t id = atomic_load(slot);
        if (!id) {
            if (!ours && !(ours = store(table, stack, hash)))
                break;
            if (atomic_compare_exchange_strong(slot, &id, ours))
                return published(table, ours);
        }
        if (!holds(table, id, stack, hash))
            continue;
        const stored_stack *stored = &table->stacks[id - 1];
        if (USP_LIKELY(!stored->has_modules) || has_same_modules(table, stored, stack))
            return published(table, id);
        /* Any number of modules can follow each other at one address, so they are spread out. */
        if (!has_moved) {
            has_moved = true;
            hash = hash_with_modules(stack, hash);
            index = (size_t)hash - 1;
            ours = 0;
        }
    }
    atomic_fetch_add(&table->dropped, 1);
    return 0;
}

uint32_t usp_stack_table_intern(usp_stack_table *table, const uint64_t *pcs, size_t count) {
    return intern(table, (given_stack){pcs, NULL, count});
}

uint32_t usp_stack_table_intern_pointers(usp_stack_table *table, void *const *pcs, size_t count) {
    return intern(table, (given_stack){NULL, pcs, pcs ? count : 0});
}

const uint64_t *usp_stack_table_get(const usp_stack_table *table, uint32_t id, size_t *count) {
    bool exists = id && id <= table->max_stacks && atomic_load(&table->stacks[id - 1].is_published);
    *count = exists ? table->stacks[id - 1].count : 0;
    return exists ? table->frames + table->stacks[id - 1].first : NULL;
}

void usp_stack_table_describe(const usp_stack_table *table, usp_stack_table_stats *stats) {
    usp_stack_table_stats ours = {.last_id = (uint32_t)atomic_load(&table->stack_count),
                                  .frames = atomic_load(&table->frame_count),
                                  .dropped = atomic_load(&table->dropped),
                                  .bytes = table->bytes};
    USP_SIZED_WRITE(usp_stack_table_stats, bytes, stats, &ours);
}
