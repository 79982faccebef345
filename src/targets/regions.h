/* A target's memory as ranges: the bytes that we hold, and what is known of the mappings. */
#ifndef USP_TARGETS_REGIONS_H
#define USP_TARGETS_REGIONS_H

#include "base/alloc.h"
#include "base/file.h"

#include <unspool/memory.h>

typedef struct usp_region {
    uint64_t address;
    usp_span bytes;
} usp_region;

typedef struct usp_mapping {
    uint64_t address;
    uint64_t size;
    bool is_executable;
} usp_mapping;

/* Zero is empty. Push to the vectors in any order, then seal before looking anything up. */
typedef struct usp_regions {
    USP_VECTOR(usp_region) held;
    const usp_file *storage; /* What their bytes are still to be loaded from, or NULL. */
    USP_VECTOR(usp_mapping) mappings;
    bool lists_every_mapping; /* So an address outside them all is not mapped. */
} usp_regions;

/* Sorts, trims overlaps, and joins regions that are adjacent both in the target and here. */
void usp_regions_seal(usp_regions *regions);

/* The same for a dump, whose ranges can claim the same bytes any number of times. Those that would
 * make it hold over twice its size are dropped, and then this returns false. */
bool usp_regions_seal_for_file(usp_regions *regions, uint64_t file_size);

void usp_regions_free(usp_regions *regions);

/* NULL if there is none at `address`. */
const usp_region *usp_regions_held_at(const usp_regions *regions, uint64_t address);
const usp_mapping *usp_regions_mapping_at(const usp_regions *regions, uint64_t address);

size_t usp_regions_read(const usp_regions *regions, uint64_t address, void *buffer, size_t size);
usp_protection usp_regions_protection(const usp_regions *regions, uint64_t address);

#endif
