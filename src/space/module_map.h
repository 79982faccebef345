/* The modules of a space, by address. Readers and the writer never wait for each other.
 *
 * The map is two levels of sorted arrays, copied on write: a change costs one leaf and the root, so
 * that a JIT can keep 100,000 ranges here. Nodes are recycled but never freed, so a reader can
 * always follow them, and looks again if the map has changed meanwhile.
 *
 * A reader pins the one module that it uses. A removed module is retired until its last pin goes,
 * so a walk that is abandoned half way holds up that module and nothing else. */
#ifndef USP_SPACE_MODULE_MAP_H
#define USP_SPACE_MODULE_MAP_H

#include "space/module.h"

/* Zero is empty. */
typedef struct usp_module_map {
    struct usp_map_root *_Atomic root;
    _Atomic uint64_t version;
    /* The rest is the writer's. */
    usp_arena arena;
    struct usp_map_root *spare_root;
    struct usp_map_leaf *spare_leaves;
    struct usp_map_entry *spare_entries, *retired;
} usp_module_map;

/* Keeps `module` alive. Zero pins nothing. */
typedef struct usp_pin {
    usp_module *module;
    struct usp_map_entry *entry;
    uint16_t forks; /* A pin from before a fork does not count in the child. */
} usp_pin;

/* These three are lock-free and async-signal-safe. */

/* The lowest module that overlaps the addresses from `first` to `last`, if there is one. */
usp_pin usp_map_pin_range(const usp_module_map *map, uint64_t first, uint64_t last);

static inline usp_pin usp_map_pin(const usp_module_map *map, uint64_t address) {
    return usp_map_pin_range(map, address, address);
}

void usp_unpin(usp_pin *pin);

/* The rest is for one writer at a time. The map counts no references. */

/* The lowest module that ends after `address`, or NULL. */
usp_module *usp_map_from(const usp_module_map *map, uint64_t address);

/* Both fail only for lack of memory. Modules must not overlap. */
bool usp_map_insert(usp_module_map *map, usp_module *module);
bool usp_map_retire(usp_module_map *map, const usp_module *module, void *tag);

/* Gives back a retired module that is no longer pinned, with its tag; or NULL. Without `tag`, it
 * passes over those that have one. */
usp_module *usp_map_reclaim(usp_module_map *map, void **tag);

/* Drops every pin: in a forked child, or when no reader is left. */
void usp_map_forget_pins(usp_module_map *map);

#endif
