#include "unwind/module_map.h"

#include "base/sorted.h"

enum { LEAF_CAPACITY = 128 };

/* Keyed by the last address covered, which orders modules and leaves alike. */
typedef struct {
    uint64_t last;
    void *target;
} link;

typedef struct usp_map_leaf {
    struct usp_map_leaf *next_spare;
    size_t count;
    link modules[LEAF_CAPACITY];
} leaf;

typedef struct usp_map_root {
    size_t count;
    size_t capacity;
    link leaves[];
} root;

/* The index of the first link that reaches `address`; `count` if there is none. */
static size_t first_reaching(const link *links, size_t count, uint64_t address) {
    return address ? usp_count_up_to(links, count, sizeof *links, address - 1) : 0;
}

usp_module *usp_map_from(const usp_module_map *map, uint64_t address) {
    const root *top = atomic_load(&map->root);
    size_t index = top ? first_reaching(top->leaves, top->count, address) : 0;
    if (!top || index == top->count)
        return NULL;
    const leaf *node = top->leaves[index].target;
    return node->modules[first_reaching(node->modules, node->count, address)].target;
}

static void recycle(usp_module_map *map, leaf *node) {
    node->next_spare = map->spare_leaves;
    map->spare_leaves = node;
}

/* Makes sure of a root and two leaves, so that the change itself cannot fail. */
static bool reserve(usp_module_map *map, size_t leaf_count) {
    while (!map->spare_leaves || !map->spare_leaves->next_spare) {
        leaf *node = usp_arena_alloc(&map->arena, 1, sizeof *node);
        if (!node)
            return false;
        recycle(map, node);
    }
    if (map->spare_root && map->spare_root->capacity >= leaf_count)
        return true;
    root *top = usp_arena_alloc(&map->arena, 1, sizeof *top + 2 * leaf_count * sizeof(link));
    if (!top)
        return false;
    top->capacity = 2 * leaf_count;
    map->spare_root = top;
    return true;
}

static void append_leaf(usp_module_map *map, root *top, const link *modules, size_t count) {
    if (!count)
        return;
    leaf *node = map->spare_leaves;
    map->spare_leaves = node->next_spare;
    node->count = count;
    memcpy(node->modules, modules, count * sizeof *modules);
    top->leaves[top->count++] = (link){modules[count - 1].last, node};
}

/* Publishes a map with `added` at the place of `address`, or without the module that is there. */
static bool change(usp_module_map *map, uint64_t address, const link *added) {
    root *old = atomic_load(&map->root);
    size_t leaf_count = old ? old->count : 0;
    if (!reserve(map, leaf_count + 1))
        return false;

    link modules[LEAF_CAPACITY + 1];
    size_t index = 0, count = 0;
    leaf *replaced = NULL;
    if (leaf_count) {
        index = usp_clamp(first_reaching(old->leaves, leaf_count, address), leaf_count - 1);
        replaced = old->leaves[index].target;
        count = replaced->count;
        memcpy(modules, replaced->modules, count * sizeof *modules);
    }
    size_t at = first_reaching(modules, count, address);
    if (added) {
        memmove(modules + at + 1, modules + at, (count++ - at) * sizeof *modules);
        modules[at] = *added;
    } else if (at < count) {
        memmove(modules + at, modules + at + 1, (--count - at) * sizeof *modules);
    }

    root *top = map->spare_root;
    top->count = index;
    if (index)
        memcpy(top->leaves, old->leaves, index * sizeof(link));
    size_t lower = count > LEAF_CAPACITY ? count / 2 : count;
    append_leaf(map, top, modules, lower);
    append_leaf(map, top, modules + lower, count - lower);
    for (size_t i = index + 1; i < leaf_count; i++)
        top->leaves[top->count++] = old->leaves[i];

    atomic_store(&map->root, top);
    usp_gate_drain(&map->gate);
    map->spare_root = old;
    if (replaced)
        recycle(map, replaced);
    return true;
}

bool usp_map_insert(usp_module_map *map, usp_module *module) {
    link added = {module->info.base + module->info.length - 1, module};
    return change(map, module->info.base, &added);
}

bool usp_map_remove(usp_module_map *map, const usp_module *module) {
    return change(map, module->info.base, NULL);
}
