/* A process's mappings of code, which do not overlap. A file chooses their number and order, so
 * each change and each search takes logarithmic time. */
#ifndef USP_TARGETS_PERF_MAPPINGS_H
#define USP_TARGETS_PERF_MAPPINGS_H

#include "base/alloc.h"
#include "formats/image.h"

typedef struct usp_code_mapping {
    usp_range range;
    uint64_t offset, inode;
    uint64_t time;               /* When it was made, or 0. */
    const char *path, *build_id; /* In the machine's `texts`. */
    /* Set once a sample has needed the process's space. */
    struct usp_binary *binary; /* NULL for generated code. */
    uint64_t base;
    bool is_placed;
} usp_code_mapping;

typedef struct usp_mapping_node {
    usp_code_mapping mapping;
    uint32_t below[2]; /* Lower and higher addresses. Nodes are numbered from 1. */
} usp_mapping_node;

/* Zero is empty. Free `nodes.items`. */
typedef struct usp_code_mappings {
    USP_VECTOR(usp_mapping_node) nodes;
    uint32_t root;
    uint32_t spare; /* A list of the nodes that are not in use. */
    uint64_t seed;
} usp_code_mappings;

/* The first that ends after `address`, or NULL. Valid until the next change. */
usp_code_mapping *usp_mappings_from(const usp_code_mappings *all, uint64_t address);

static inline usp_code_mapping *usp_mappings_next(const usp_code_mappings *all,
                                                  const usp_code_mapping *mapping) {
    return usp_mappings_from(all, mapping->range.end);
}

/* Cuts away what it overlaps, as mmap does. These two are false if there is no memory. */
bool usp_mappings_put(usp_code_mappings *all, const usp_code_mapping *mapping);
bool usp_mappings_copy(usp_code_mappings *empty, const usp_code_mappings *from);

#endif
