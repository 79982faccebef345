/* What language runtimes add to a process or a core. False means out of memory. */
#ifndef USP_TARGETS_RUNTIMES_H
#define USP_TARGETS_RUNTIMES_H

#include "runtimes/mixed.h"
#include "targets/elf_modules.h"

/* Once the target has its modules. Leaves its `runtimes` NULL if none are wanted. */
bool usp_target_find_runtimes(usp_target *target);

/* Adds the generated code that the threads' stacks point into, with the names and tables that the
 * JIT has published. `perf_map` may be NULL for the usual path. */
bool usp_target_add_generated(usp_target *target, const usp_file_mapping *mappings, size_t count,
                              const char *perf_map);

/* If they are wanted, adds them as threads. All of the program must be still. */
bool usp_target_add_goroutines(usp_target *target, const usp_memory *memory);

/* Places frames that were read while the thread was still, and frees `script`. */
bool usp_target_keep_script(usp_target *target, uint32_t index, usp_script_stack *script);

/* All of the above, for a core. */
bool usp_target_read_runtimes(usp_target *target, const usp_file_mapping *mappings, size_t count);

#endif
