/* From the tree of sites to the tree of functions. Stacks can be very deep, so nothing recurses. */
#include "profile/profile.h"

#include <stdlib.h>

typedef struct {
    usp_call call;
    uint32_t size;      /* Of its subtree. */
    uint32_t next_free; /* Where its next callee goes. */
} merged_call;

typedef struct {
    uint32_t parent, id;
    const char *name;
} sibling;

/* Spreads inlined calls out, and joins the sites of one function. */
static bool merge(const usp_profile *profile, usp_interner *merged) {
    uint32_t count = usp_interned_count(&profile->nodes);
    uint32_t *merged_ids = usp_alloc((size_t)count + 1, sizeof *merged_ids);
    bool has_memory = merged_ids != NULL;
    for (uint32_t node = 1; has_memory && node <= count; node++) {
        const usp_edge *edge = usp_interned_key(&profile->nodes, node);
        const usp_profile_site *site = usp_interned_key(&profile->sites, edge->target);
        uint32_t id = merged_ids[edge->parent];
        for (uint32_t i = site->line_count; has_memory && i-- > 0;) {
            usp_edge call = {id, site->lines[i].function};
            has_memory = (id = usp_intern(merged, &call, sizeof call)) != 0;
        }
        merged_ids[node] = id;
        if (has_memory)
            usp_amount_add(&((merged_call *)usp_interned_value(merged, id))->call.self,
                           *(usp_amount *)usp_interned_value(&profile->nodes, node));
    }
    usp_free(merged_ids);
    return has_memory;
}

static int compare_siblings(const void *left, const void *right) {
    const sibling *a = left, *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : a->id < b->id ? -1 : 1;
}

/* A parent has a lower id than its callees: sums go down the ids, and places go up them. */
static void arrange(const usp_profile *profile, usp_interner *merged, sibling *order,
                    usp_call_tree *tree) {
    merged_call root = {0};
    for (uint32_t id = usp_interned_count(merged); id > 0; id--) {
        const usp_edge *edge = usp_interned_key(merged, id);
        merged_call *node = usp_interned_value(merged, id);
        merged_call *parent = edge->parent ? usp_interned_value(merged, edge->parent) : &root;
        node->call.function = edge->target;
        usp_amount_add(&node->call.total, node->call.self);
        usp_amount_add(&parent->call.total, node->call.total);
        parent->size += ++node->size;
        order[id - 1] = (sibling){edge->parent, id, usp_function_name(profile, edge->target)};
    }
    qsort(order, tree->count, sizeof *order, compare_siblings);
    for (size_t i = 0; i < tree->count; i++) {
        merged_call *node = usp_interned_value(merged, order[i].id);
        merged_call *parent = order[i].parent ? usp_interned_value(merged, order[i].parent) : &root;
        node->call.depth = order[i].parent ? parent->call.depth + 1 : 0;
        tree->calls[parent->next_free] = node->call;
        node->next_free = parent->next_free + 1;
        parent->next_free += node->size;
    }
}

bool usp_call_tree_build(const usp_profile *profile, usp_call_tree *tree) {
    usp_interner merged = {.value_size = sizeof(merged_call)};
    bool has_memory = merge(profile, &merged);
    size_t count = usp_interned_count(&merged);
    sibling *order = usp_alloc(count + 1, sizeof *order);
    *tree = (usp_call_tree){usp_alloc(count + 1, sizeof *tree->calls), count,
                            usp_alloc(count + 1, sizeof *tree->path)};
    has_memory = has_memory && order && tree->calls && tree->path;
    if (has_memory)
        arrange(profile, &merged, order, tree);
    usp_free(order);
    usp_interner_free(&merged);
    return has_memory;
}

void usp_call_tree_free(usp_call_tree *tree) {
    usp_free(tree->calls);
    usp_free(tree->path);
}
