#include "targets/etl/stacks.h"

enum { MOST_BYTES = 512 << 20, MOST_WAITING = 64 };

typedef struct {
    uint64_t cause;
    usp_stack_part *part; /* NULL for a key that is never explained. */
    uint32_t pid;
} waiting_part;

/* In the order of reading, so the innermost part of a stack is its last. */
typedef USP_VECTOR(waiting_part) waiting_parts;

/* The idle threads of all CPUs have the id 0. */
static uint64_t thread_key(const usp_etl_record *record, uint16_t processor) {
    return record->thread_id ? record->thread_id : USP_BIT(32) | processor;
}

static size_t size_of_part(size_t count) {
    return sizeof(usp_stack_part) + count * sizeof(uint64_t);
}

static usp_stack_part *make_part(usp_etl_stacks *stacks, const usp_etl_record *record) {
    size_t count = usp_clamp(record->data.size / record->word_size, USP_ETL_DEEPEST_PART);
    usp_stack_part *part = usp_alloc(1, size_of_part(count));
    if (!part)
        return NULL;
    part->references = 1;
    part->count = (uint32_t)count;
    for (size_t i = 0; i < count; i++)
        part->addresses[i] =
            usp_load_word(record->data.data + i * record->word_size, record->word_size);
    stacks->bytes += size_of_part(count);
    return part;
}

static void release(usp_etl_stacks *stacks, usp_stack_part *part) {
    if (part && !--part->references) {
        stacks->bytes -= size_of_part(part->count);
        usp_free(part);
    }
}

static bool note_cached(usp_etl_stacks *stacks, const usp_etl_record *record) {
    usp_stack_part *later = usp_dict_pointer(&stacks->cached, record->address);
    usp_stack_part *part = make_part(stacks, record);
    bool has_memory = part && usp_dict_put_pointer(&stacks->cached, record->address, part);
    release(stacks, has_memory ? later : part);
    return has_memory;
}

static waiting_parts *parts_of_thread(usp_etl_stacks *stacks, uint64_t key) {
    waiting_parts *parts = usp_dict_pointer(&stacks->threads, key);
    if (!parts && (parts = usp_alloc(1, sizeof *parts)) &&
        !usp_dict_put_pointer(&stacks->threads, key, parts)) {
        usp_free(parts);
        return NULL;
    }
    return parts;
}

/* Events later than `now` have been read. Past the limit, the parts that were read first go. */
static void drop_past(usp_etl_stacks *stacks, waiting_parts *parts, uint64_t now) {
    size_t kept = 0;
    for (size_t i = 0; i < parts->count; i++) {
        if (parts->items[i].cause <= now && parts->count - i < MOST_WAITING)
            parts->items[kept++] = parts->items[i];
        else
            release(stacks, parts->items[i].part);
    }
    parts->count = kept;
}

static bool note_part(usp_etl_stacks *stacks, const usp_etl_record *record, uint16_t processor) {
    waiting_parts *parts = parts_of_thread(stacks, thread_key(record, processor));
    if (!parts)
        return false;
    drop_past(stacks, parts, record->time);
    if (!usp_vector_reserve(parts, 1))
        return false;
    bool is_key = record->kind == USP_RECORD_STACK_KEY;
    usp_stack_part *part =
        is_key ? usp_dict_pointer(&stacks->cached, record->address) : make_part(stacks, record);
    if (is_key && part)
        part->references++;
    parts->items[parts->count++] = (waiting_part){record->cause, part, record->pid};
    return is_key || part;
}

usp_status usp_etl_stacks_note(usp_etl_stacks *stacks, const usp_etl_record *record,
                               uint16_t processor, usp_error *error) {
    enum { OVERHEAD = 512 };
    if (stacks->bytes + OVERHEAD * ((uint64_t)stacks->cached.count + stacks->threads.count) >
        MOST_BYTES)
        return usp_fail(error, USP_ERROR_LIMIT, "its cache of stacks takes more than 512 MiB");
    bool has_memory = record->kind == USP_RECORD_CACHED_STACK
                          ? note_cached(stacks, record)
                          : note_part(stacks, record, processor);
    return has_memory ? USP_OK : usp_fail_no_memory(error);
}

void usp_etl_stacks_free(usp_etl_stacks *stacks) {
    for (size_t i = 0; i < stacks->cached.capacity; i++)
        release(stacks, (usp_stack_part *)stacks->cached.slots[i].value);
    for (size_t i = 0; i < stacks->threads.capacity; i++) {
        waiting_parts *parts = (waiting_parts *)stacks->threads.slots[i].value;
        if (!parts)
            continue;
        for (size_t n = 0; n < parts->count; n++)
            release(stacks, parts->items[n].part);
        usp_free(parts->items);
        usp_free(parts);
    }
    usp_dict_free(&stacks->cached);
    usp_dict_free(&stacks->threads);
}

static bool is_users(const usp_stack_part *part, const usp_etl_record *event) {
    return part && part->count && !(part->addresses[0] >> (8 * event->word_size - 1));
}

usp_logged_stack usp_etl_stack_of(const usp_etl_stacks *stacks, const usp_etl_record *event,
                                  uint16_t processor) {
    usp_logged_stack stack = {0};
    const waiting_parts *parts = usp_dict_pointer(&stacks->threads, thread_key(event, processor));
    for (size_t i = parts ? parts->count : 0; i-- > 0;) {
        const waiting_part *waiting = &parts->items[i];
        if (waiting->cause < event->time && !stack.shared && is_users(waiting->part, event))
            stack.shared = waiting->part;
        if (waiting->cause != event->time)
            continue;
        stack.pid = waiting->pid;
        stack.lacks_key |= !waiting->part;
        if (waiting->part && waiting->part->count && stack.count < USP_ETL_MOST_PARTS)
            stack.parts[stack.count++] = waiting->part;
    }
    return stack;
}
