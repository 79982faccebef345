/* An open-addressed table whose slots are written once. A stack is stored whole before one
 * compare-and-swap publishes it, so nobody ever waits for a writer, who may be the very code that a
 * signal handler interrupted. */
#include "base/error.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/os.h"
#include "base/sized.h"

#include <unspool/stack_table.h>

typedef struct {
    size_t first; /* In `frames`. */
    size_t count;
    uint32_t hash;
    atomic_bool is_published;
} stored_stack;

struct usp_stack_table {
    size_t bytes, max_stacks, max_frames, slot_mask;
    uint64_t *frames;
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
    uint64_t bytes = sizeof **result + frames * sizeof(uint64_t) + stacks * sizeof(stored_stack) +
                     slots * sizeof(uint32_t);
    usp_stack_table *table = bytes <= PTRDIFF_MAX ? usp_pages_alloc((size_t)bytes) : NULL;
    if (!table)
        return usp_fail_no_memory(error);
    table->bytes = (size_t)bytes;
    table->max_stacks = (size_t)stacks;
    table->max_frames = (size_t)frames;
    table->slot_mask = (size_t)slots - 1;
    table->frames = (uint64_t *)(table + 1);
    table->stacks = (stored_stack *)(table->frames + frames);
    table->slots = (_Atomic uint32_t *)(table->stacks + stacks);
    *result = table;
    return USP_OK;
}

void usp_stack_table_destroy(usp_stack_table *table) {
    if (table)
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

/* Never passes the limit, so a stack that is too deep leaves the room to others. */
static bool claim(atomic_size_t *used, size_t amount, size_t limit, size_t *first) {
    *first = atomic_load(used);
    while (amount <= limit - *first)
        if (atomic_compare_exchange_weak(used, first, *first + amount))
            return true;
    return false;
}

static uint32_t store(usp_stack_table *table, given_stack stack, uint32_t hash) {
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
    for (size_t index = hash;; index++) {
        _Atomic uint32_t *slot = &table->slots[index & table->slot_mask];
        uint32_t id = atomic_load(slot);
        if (!id) {
            if (!ours && !(ours = store(table, stack, hash)))
                break;
            if (atomic_compare_exchange_strong(slot, &id, ours))
                return published(table, ours);
        }
        if (holds(table, id, stack, hash))
            return published(table, id);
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
