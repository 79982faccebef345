/* The modules of a space, by address.
 *
 * Two levels of sorted arrays, copied on write: a change costs one leaf and the root, so that a
 * JIT can keep 100,000 ranges here, and readers inside the gate never see a change half made. */
#ifndef USP_UNWIND_MODULE_MAP_H
#define USP_UNWIND_MODULE_MAP_H

#include "unwind/gate.h"
#include "unwind/module.h"

/* Zero is empty. */
typedef struct usp_module_map {
    struct usp_map_root *_Atomic root;
    usp_gate gate;
    /* Nodes are recycled, not freed, so that the map of this process never needs malloc. */
    usp_arena arena;
    struct usp_map_root *spare_root;
    struct usp_map_leaf *spare_leaves;
} usp_module_map;

/* For those inside the gate, and for the writer. Async-signal-safe. */

/* The lowest module that ends after `address`, or NULL. */
usp_module *usp_map_from(const usp_module_map *map, uint64_t address);

static inline usp_module *usp_map_at(const usp_module_map *map, uint64_t address) {
    usp_module *module = usp_map_from(map, address);
    return module && module->info.base <= address ? module : NULL;
}

/* For one writer at a time. Both return once no reader can see the old state, and fail only for
 * lack of memory. The map counts no references, and modules must not overlap. */
bool usp_map_insert(usp_module_map *map, usp_module *module);
bool usp_map_remove(usp_module_map *map, const usp_module *module);

#endif
