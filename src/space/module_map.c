#include "space/module_map.h"

enum { LEAF_CAPACITY = 128, FORKS_SHIFT = 48 };

typedef struct usp_map_entry {
    _Atomic uint64_t pins; /* Under a count of the times that they were dropped. */
    usp_module *module;
    void *tag;
    struct usp_map_entry *next; /* While it is spare or retired. */
} entry;

/* The addresses that a module or a leaf spans, and its entry or node. */
typedef struct {
    uint64_t first, last;
    void *target;
} span;

/* The same where a late reader may be looking while it is written again. */
typedef struct {
    _Atomic uint64_t first, last;
    void *_Atomic target;
} link;

typedef struct usp_map_leaf {
    struct usp_map_leaf *next_spare;
    atomic_size_t count;
    link modules[LEAF_CAPACITY];
} leaf;

typedef struct usp_map_root {
    size_t capacity;
    atomic_size_t count;
    link leaves[];
} root;

#define LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

static span load_link(const link *from) {
    return (span){LOAD(from->first), LOAD(from->last), LOAD(from->target)};
}

static void store_link(link *to, span value) {
    STORE(to->first, value.first);
    STORE(to->last, value.last);
    STORE(to->target, value.target);
}

/* The index of the first link that reaches `address`; `count` if there is none. */
static size_t first_reaching(const link *links, size_t count, uint64_t address) {
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += LOAD(links[low + count / 2].last) < address ? count / 2 : 0;
    return low + (count && LOAD(links[low].last) < address);
}

static span search_links(const link *links, size_t count, uint64_t address) {
    size_t index = first_reaching(links, count, address);
    return index < count ? load_link(&links[index]) : (span){0};
}

/* If the map changes meanwhile, this gives some entry or none, but stays inside the nodes. */
static span search(const usp_module_map *map, uint64_t address) {
    const root *top = atomic_load(&map->root);
    const leaf *node = top ? search_links(top->leaves, LOAD(top->count), address).target : NULL;
    return node ? search_links(node->modules, LOAD(node->count), address) : (span){0};
}

USP_HOT usp_pin usp_map_pin_range(const usp_module_map *map, uint64_t first, uint64_t last) {
    for (;;) {
        uint64_t version = atomic_load(&map->version);
        span found = search(map, first);
        usp_pin pin = {.entry = found.first <= last ? found.target : NULL};
        if (pin.entry)
            pin.forks = (uint16_t)(atomic_fetch_add(&pin.entry->pins, 1) >> FORKS_SHIFT);
        if (atomic_load(&map->version) == version) {
            pin.module = pin.entry ? pin.entry->module : NULL;
            return pin;
        }
        usp_unpin(&pin);
    }
}

USP_HOT void usp_unpin(usp_pin *pin) {
    if (!pin->entry)
        return;
    uint64_t pins = atomic_load(&pin->entry->pins);
    while (pins >> FORKS_SHIFT == pin->forks &&
           !atomic_compare_exchange_weak(&pin->entry->pins, &pins, pins - 1))
        continue;
    *pin = (usp_pin){0};
}

usp_module *usp_map_from(const usp_module_map *map, uint64_t address) {
    const entry *found = search(map, address).target;
    return found ? found->module : NULL;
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

static void append(root *top, span node) {
    size_t count = LOAD(top->count);
    store_link(&top->leaves[count], node);
    STORE(top->count, count + 1);
}

static void append_leaf(usp_module_map *map, root *top, const span *modules, size_t count) {
    if (!count)
        return;
    leaf *node = map->spare_leaves;
    map->spare_leaves = node->next_spare;
    for (size_t i = 0; i < count; i++)
        store_link(&node->modules[i], modules[i]);
    STORE(node->count, count);
    append(top, (span){modules[0].first, modules[count - 1].last, node});
}

/* Publishes a map with `added` at the place of `address`, or without the module that is there. */
static bool change(usp_module_map *map, uint64_t address, const span *added) {
    root *old = atomic_load(&map->root);
    size_t leaf_count = old ? LOAD(old->count) : 0;
    if (!reserve(map, leaf_count + 1))
        return false;

    span modules[LEAF_CAPACITY + 1];
    size_t index = 0, count = 0, at = 0;
    leaf *replaced = NULL;
    if (leaf_count) {
        index = usp_clamp(first_reaching(old->leaves, leaf_count, address), leaf_count - 1);
        replaced = LOAD(old->leaves[index].target);
        count = LOAD(replaced->count);
        at = first_reaching(replaced->modules, count, address);
        for (size_t i = 0; i < count; i++)
            modules[i] = load_link(&replaced->modules[i]);
    }
    if (added) {
        memmove(modules + at + 1, modules + at, (count++ - at) * sizeof *modules);
        modules[at] = *added;
    } else if (at < count) {
        memmove(modules + at, modules + at + 1, (--count - at) * sizeof *modules);
    }

    root *top = map->spare_root;
    STORE(top->count, 0);
    for (size_t i = 0; i < index; i++)
        append(top, load_link(&old->leaves[i]));
    size_t lower = count > LEAF_CAPACITY ? count / 2 : count;
    append_leaf(map, top, modules, lower);
    append_leaf(map, top, modules + lower, count - lower);
    for (size_t i = index + 1; i < leaf_count; i++)
        append(top, load_link(&old->leaves[i]));

    atomic_store(&map->root, top);
    atomic_fetch_add(&map->version, 1);
    map->spare_root = old;
    if (replaced)
        recycle(map, replaced);
    return true;
}

static void push(entry **list, entry *item) {
    item->next = *list;
    *list = item;
}

bool usp_map_insert(usp_module_map *map, usp_module *module) {
    entry *added = map->spare_entries;
    if (added)
        map->spare_entries = added->next;
    else if (!(added = usp_arena_alloc(&map->arena, 1, sizeof *added)))
        return false;
    added->module = module;
    uint64_t base = module->info.base;
    bool is_added = change(map, base, &(span){base, base + module->info.length - 1, added});
    if (!is_added)
        push(&map->spare_entries, added);
    return is_added;
}

bool usp_map_retire(usp_module_map *map, const usp_module *module, void *tag) {
    entry *removed = search(map, module->info.base).target;
    if (!removed || !change(map, module->info.base, NULL))
        return false;
    removed->tag = tag;
    push(&map->retired, removed);
    return true;
}

usp_module *usp_map_reclaim(usp_module_map *map, void **tag) {
    for (entry **place = &map->retired, *item; (item = *place); place = &item->next) {
        if (atomic_load(&item->pins) % USP_BIT(FORKS_SHIFT) || (item->tag && !tag))
            continue;
        *place = item->next;
        push(&map->spare_entries, item);
        if (tag)
            *tag = item->tag;
        return item->module;
    }
    return NULL;
}

static void forget(entry *item) {
    uint64_t pins = atomic_load(&item->pins);
    if (pins % USP_BIT(FORKS_SHIFT))
        atomic_store(&item->pins, ((pins >> FORKS_SHIFT) + 1) << FORKS_SHIFT);
}

void usp_map_forget_pins(usp_module_map *map) {
    for (span found = search(map, 0); found.target; found = search(map, found.last + 1))
        forget(found.target);
    for (entry *item = map->retired; item; item = item->next)
        forget(item);
    for (entry *item = map->spare_entries; item; item = item->next)
        forget(item);
}
