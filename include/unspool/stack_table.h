/* A table that gives each distinct stack a small number, in memory that is fixed at creation. */
#ifndef UNSPOOL_STACK_TABLE_H
#define UNSPOOL_STACK_TABLE_H

#include <unspool/status.h>

typedef struct usp_stack_table usp_stack_table;

typedef struct usp_stack_table_options {
    uint32_t size;
    uint32_t max_stacks; /* No id is higher; 65,536 by default, and at most 2^28. */
    uint64_t max_frames; /* Of all stacks together, at 8 bytes each, or 16 with a module; 64 a stack
                            by default. */
} usp_stack_table_options;

/* Reserves address space, of which only the pages in use are resident. Neither function calls
 * malloc, so a malloc hook may call them. No other call may be using a table that is destroyed. */
USP_API usp_status usp_stack_table_create(const usp_stack_table_options *options,
                                          usp_stack_table **table, usp_error *error);
USP_API void usp_stack_table_destroy(usp_stack_table *table);

/* Everything below is lock-free and async-signal-safe. */

/* The stack's id, from 1 up, which is the same for every thread and never changes; or 0 if it is
 * new and the table is full. The second form takes what usp_backtrace gives.
 *
 * After usp_self_init, the table also notes which of this process's libraries and generated code
 * the addresses are in, so call this when the stack is taken. The same addresses in a library that
 * has since taken another's place are a new stack. */
USP_API uint32_t usp_stack_table_intern(usp_stack_table *table, const uint64_t *pcs, size_t count);
USP_API uint32_t usp_stack_table_intern_pointers(usp_stack_table *table, void *const *pcs,
                                                 size_t count);

/* The stack's addresses, which live as long as the table; NULL if no stack has this id. Threads
 * that add the same stack at once may leave an id unused. Given this very pointer, and not a copy,
 * usp_locate_frames finds the modules that were there when the stack was interned. */
USP_API const uint64_t *usp_stack_table_get(const usp_stack_table *table, uint32_t id,
                                            size_t *count);

typedef struct usp_stack_table_stats {
    uint32_t size;
    uint32_t last_id; /* The highest id so far. */
    uint64_t frames;
    uint64_t dropped; /* Calls that returned 0. */
    uint64_t bytes;   /* Address space reserved. */
} usp_stack_table_stats;

/* Fills `stats` up to its `size`. */
USP_API void usp_stack_table_describe(const usp_stack_table *table, usp_stack_table_stats *stats);

#endif
