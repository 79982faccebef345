/* A treap: a search tree by address that is also a heap by a rank which no file can foresee. */
#include "targets/perf/mappings.h"

#include "base/hash.h"
#include "base/os.h"

enum { LOWER, HIGHER };

static usp_mapping_node *node_at(const usp_code_mappings *all, uint32_t number) {
    return &all->nodes.items[number - 1];
}

static uint64_t rank_of(const usp_code_mappings *all, uint32_t number) {
    return usp_hash_step(usp_hash_step(all->seed, number), 0);
}

static uint32_t *link_toward(const usp_code_mappings *all, uint32_t number, uint64_t start) {
    usp_mapping_node *node = node_at(all, number);
    return &node->below[start > node->mapping.range.start];
}

usp_code_mapping *usp_mappings_from(const usp_code_mappings *all, uint64_t address) {
    usp_code_mapping *first = NULL;
    for (uint32_t number = all->root; number;) {
        usp_mapping_node *node = node_at(all, number);
        bool is_before = node->mapping.range.end <= address;
        first = is_before ? first : &node->mapping;
        number = node->below[is_before];
    }
    return first;
}

/* There is room for a node. It takes the place of a subtree, which is parted to either side. */
static void insert(usp_code_mappings *all, const usp_code_mapping *mapping) {
    uint32_t number = all->spare ? all->spare : (uint32_t)++all->nodes.count;
    usp_mapping_node *node = node_at(all, number);
    all->spare = all->spare ? node->below[LOWER] : 0;
    node->mapping = *mapping;
    uint64_t start = mapping->range.start;
    uint32_t *link = &all->root;
    while (*link && rank_of(all, *link) > rank_of(all, number))
        link = link_toward(all, *link, start);
    uint32_t *ends[] = {&node->below[LOWER], &node->below[HIGHER]};
    for (uint32_t rest = *link; rest;) {
        unsigned side = node_at(all, rest)->mapping.range.start > start;
        *ends[side] = rest;
        ends[side] = &node_at(all, rest)->below[!side];
        rest = *ends[side];
    }
    *ends[LOWER] = *ends[HIGHER] = 0;
    *link = number;
}

/* Its two subtrees are zipped together in its place. */
static void erase(usp_code_mappings *all, uint64_t start) {
    uint32_t *link = &all->root;
    while (node_at(all, *link)->mapping.range.start != start)
        link = link_toward(all, *link, start);
    usp_mapping_node *node = node_at(all, *link);
    uint32_t rest[] = {node->below[LOWER], node->below[HIGHER]};
    node->below[LOWER] = all->spare;
    all->spare = *link;
    while (rest[LOWER] && rest[HIGHER]) {
        unsigned side = rank_of(all, rest[HIGHER]) > rank_of(all, rest[LOWER]);
        *link = rest[side];
        link = &node_at(all, rest[side])->below[!side];
        rest[side] = *link;
    }
    *link = rest[LOWER] | rest[HIGHER];
}

bool usp_mappings_put(usp_code_mappings *all, const usp_code_mapping *mapping) {
    if (!all->nodes.count)
        all->seed = usp_now_ns();
    if (!usp_vector_reserve(&all->nodes, 2))
        return false;
    usp_range range = mapping->range;
    for (usp_code_mapping *old;
         (old = usp_mappings_from(all, range.start)) && old->range.start < range.end;) {
        usp_code_mapping tail = *old;
        if (old->range.start < range.start)
            old->range.end = range.start;
        else
            erase(all, old->range.start);
        if (tail.range.end > range.end) {
            tail.offset += range.end - tail.range.start;
            tail.range.start = range.end;
            insert(all, &tail);
        }
    }
    insert(all, mapping);
    return true;
}

bool usp_mappings_copy(usp_code_mappings *empty, const usp_code_mappings *from) {
    size_t count = from->nodes.count;
    if (!count)
        return true;
    if (!usp_vector_reserve(&empty->nodes, count))
        return false;
    memcpy(empty->nodes.items, from->nodes.items, count * sizeof(usp_mapping_node));
    empty->nodes.count = count;
    empty->root = from->root;
    empty->spare = from->spare;
    empty->seed = from->seed;
    return true;
}
