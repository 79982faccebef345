/* The recording of one process. A forked child begins its own, in which nothing is allocated yet.
 * All of this is thread-safe, keeps errno, and does nothing when it is called from within itself.
 */
#ifndef HEAP_SESSION_H
#define HEAP_SESSION_H

#include "address_map.h"

/* A `heap` of NULL is malloc's. */
void note_allocated(const char *heap, const void *address, size_t size);

/* Returns the block, for note_kept. Call it before the block is freed, since another thread may
 * get the address at once. */
block note_freed(const char *heap, const void *address);

/* Undoes note_freed for a block of malloc's. */
void note_kept(block kept);

/* Makes a change to the mappings and notes it, in one step for the same reason. */
typedef struct mapping_change {
    uintptr_t old_address, new_address;
    size_t old_size, new_size; /* Of what went and what came; 0 for nothing. */
    bool is_counted;           /* Whether the new one counts, though the old one did not. */
} mapping_change;

/* `make` makes the change, and fills in what it has done. */
void note_mapping(void (*make)(void *context, mapping_change *change), void *context,
                  bool needs_stack);

/* What USP_TALLY_VARIABLE held at the start; NULL if nothing is being recorded. */
const char *contact_for_children(void);

/* Adds to the programs that this process has started. */
void note_launches(int count);

#endif
