#include "symbols/table.h"

#include "base/hash.h"

#include <stdlib.h>

void usp_table_add(usp_symbol_table *table, usp_table_entry entry) {
    if (entry.code.start >= entry.code.end)
        return;
    if (!entry.function)
        entry.function = entry.code.start;
    entry.order = (uint32_t)table->entries.count;
    (void)usp_vector_push(&table->entries, entry);
}

const char *usp_table_copy(usp_symbol_table *table, const char *name, size_t length,
                           const char *suffix) {
    size_t suffix_size = strlen(suffix) + 1, size = length + suffix_size;
    char *copy = size <= table->room ? usp_arena_alloc(&table->arena, size, 1) : NULL;
    if (!copy)
        return NULL;
    table->room -= size;
    memcpy(copy, name, length);
    memcpy(copy + length, suffix, suffix_size);
    return copy;
}

void usp_table_add_thunk(usp_symbol_table *table, usp_range code, const char *target,
                         const char *suffix) {
    const char *name = target[0] ? usp_table_copy(table, target, strlen(target), suffix) : NULL;
    if (!name)
        return;
    usp_table_add(table, (usp_table_entry){.code = {code.start, code.end, 0},
                                           .name = name,
                                           .extent = USP_EXTENT_EXACT,
                                           .is_thunk = true});
}

const char *usp_table_undecorate(usp_symbol_table *table, const char *name) {
    if (!table->has_x86_decoration || !name || (name[0] != '_' && name[0] != '@'))
        return name;
    const char *at = strrchr(++name, '@');
    if (!at || !at[1] || at[1 + strspn(at + 1, "0123456789")])
        return name;
    return usp_table_copy(table, name, (size_t)(at - name), "");
}

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* Of those with one start, the best is last. */
static int compare_entries(const void *left, const void *right) {
    const usp_table_entry *a = left, *b = right;
    if (!a->name != !b->name)
        return a->name ? 1 : -1;
    if (a->extent != b->extent)
        return compare(a->extent, b->extent);
    if (a->extent == USP_EXTENT_EXACT && a->code.end != b->code.end)
        return compare(a->code.end, b->code.end);
    return compare(a->order, b->order);
}

/* Whether two names are plainly of one function: "__libc_malloc" and "malloc", two versions of a
 * symbol, or a constructor's C1 and C2. */
static bool are_aliases(const char *a, const char *b) {
    size_t a_length = strcspn(a + 1, a[0] == '?' ? "" : "@.") + 1;
    size_t b_length = strcspn(b + 1, b[0] == '?' ? "" : "@.") + 1;
    if (a_length != b_length) {
        const char *longer = a_length > b_length ? a : b, *shorter = longer == a ? b : a;
        size_t length = (size_t)usp_min(a_length, b_length);
        size_t prefix = (size_t)usp_max(a_length, b_length) - length;
        return longer[0] == '_' && longer[prefix - 1] == '_' &&
               memcmp(longer + prefix, shorter, length) == 0;
    }
    for (size_t i = 0; i < a_length; i++) {
        bool is_variant = i > 2 && a[1] == 'Z' && (a[i - 1] == 'C' || a[i - 1] == 'D') &&
                          strchr("125", a[i]) && strchr("125", b[i]);
        if (a[i] != b[i] && !is_variant)
            return false;
    }
    return true;
}

/* `group` holds the entries that start at one address, and `next` is the following start. */
static void settle_group(const usp_symbol_table *table, usp_table_entry *group, size_t count,
                         uint64_t next) {
    usp_table_entry *best = &group[count - 1];
    for (size_t i = 0; i < count; i++) {
        usp_table_entry *entry = &group[i];
        if (entry->extent != USP_EXTENT_EXACT)
            entry->code.end =
                usp_min(entry->code.end, best->extent == USP_EXTENT_EXACT ? best->code.end : next);
        if (table->may_be_folded && entry != best && entry->name && !best->is_thunk &&
            entry->extent == best->extent && !are_aliases(entry->name, best->name))
            best->is_ambiguous = true;
    }
}

/* The entries' indexes in order of start, by a radix sort: with qsort, sorting was half the cost of
 * a file's first name. `room` holds two for each entry. */
static uint32_t *rank_by_start(const usp_table_entry *entries, uint32_t count, uint32_t *room) {
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };
    uint32_t *from = room, *to = room + count;
    uint64_t differing = 0;
    for (uint32_t i = 0; i < count; i++) {
        from[i] = i;
        differing |= entries[i].code.start ^ entries[0].code.start;
    }
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        uint32_t next[DIGITS + 1] = {0}, *done = to;
        for (uint32_t i = 0; i < count; i++)
            next[(entries[i].code.start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (uint32_t i = 0; i < count; i++)
            to[next[(entries[from[i]].code.start >> shift) % DIGITS]++] = from[i];
        to = from;
        from = done;
    }
    return from;
}

static void sort_by_start(usp_table_entry *entries, size_t count) {
    uint32_t *room = count <= UINT32_MAX ? usp_realloc(NULL, count, 2 * sizeof *room) : NULL;
    if (!room) {
        usp_sort_by_key(entries, count, sizeof *entries);
        return;
    }
    uint32_t *sources = rank_by_start(entries, (uint32_t)count, room);
    for (uint32_t first = 0; first < count; first++) {
        usp_table_entry displaced = entries[first];
        for (uint32_t at = first, source; (source = sources[at]) != at; at = source) {
            entries[at] = source == first ? displaced : entries[source];
            sources[at] = at;
        }
    }
    usp_free(room);
}

void usp_table_finish(usp_symbol_table *table) {
    usp_table_entry *entries = table->entries.items;
    size_t count = table->entries.count;
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        if (entries[i].name && !entries[i].name[0])
            entries[i].name = NULL;
    sort_by_start(entries, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].code.start == entries[first].code.start)
            end++;
        if (end - first > 1)
            qsort(entries + first, end - first, sizeof *entries, compare_entries);
        settle_group(table, entries + first, end - first,
                     end < count ? entries[end].code.start : UINT64_MAX);
    }
    usp_intervals_index(entries, count, sizeof *entries);
}

void usp_table_free(usp_symbol_table *table) {
    usp_free(table->entries.items);
    usp_dict_free(&table->by_name);
    usp_arena_free(&table->arena);
}

const usp_table_entry *usp_table_at(const usp_symbol_table *table, uint64_t address) {
    usp_interval_search search = usp_intervals_at(&table->entries, address);
    const usp_table_entry *nearest = usp_intervals_next(&search);
    /* A mere label inside a function of known size is not a function. */
    if (nearest && nearest->extent != USP_EXTENT_EXACT)
        for (const usp_table_entry *outer; (outer = usp_intervals_next(&search));)
            if (outer->extent == USP_EXTENT_EXACT && outer->code.start < nearest->code.start)
                return outer;
    return nearest;
}

bool usp_table_has_start_in(const usp_symbol_table *table, uint64_t start, uint64_t address) {
    size_t rank = usp_count_up_to(table->entries.items, table->entries.count,
                                  sizeof(usp_table_entry), address);
    return rank && table->entries.items[rank - 1].code.start > start;
}

/* Stands for a name that leads to no one function. */
static const usp_table_entry several;

/* Only those that are called `wanted`, unless that is NULL. */
static bool index_names(usp_symbol_table *table, const char *wanted) {
    for (size_t i = 0; i < table->entries.count; i++) {
        const usp_table_entry *entry = &table->entries.items[i];
        if (!entry->name || entry->is_thunk ||
            (wanted && (*entry->name != *wanted || strcmp(entry->name, wanted) != 0)))
            continue;
        uint64_t key = usp_hash_string(entry->name);
        const usp_table_entry *other = usp_dict_pointer(&table->by_name, key);
        bool is_unique = !other || other->function == entry->function;
        if (!usp_dict_put_pointer(&table->by_name, key, is_unique ? entry : &several))
            return false;
    }
    return true;
}

/* A stack asks for a few names, and searching for each of those costs less than an index. */
const usp_table_entry *usp_table_named(usp_symbol_table *table, const char *name) {
    enum { MOST_SEARCHES = 16 };
    uint64_t key = usp_hash_string(name);
    if (!table->has_all_names && !usp_dict_get(&table->by_name, key)) {
        bool takes_all = table->by_name.count >= MOST_SEARCHES;
        if (takes_all)
            usp_dict_free(&table->by_name);
        if (!index_names(table, takes_all ? NULL : name)) {
            usp_dict_free(&table->by_name);
            return NULL;
        }
        table->has_all_names = takes_all;
        if (!usp_dict_get(&table->by_name, key))
            (void)usp_dict_put_pointer(&table->by_name, key, &several);
    }
    const usp_table_entry *entry = usp_dict_pointer(&table->by_name, key);
    return entry && entry->name && strcmp(entry->name, name) == 0 ? entry : NULL;
}
