/* Putting an interpreter's frames among the native ones. False means out of memory. */
#ifndef USP_RUNTIMES_MIXED_H
#define USP_RUNTIMES_MIXED_H

#include "runtimes/runtime.h"

/* While the thread is still. `stack` must be empty. */
bool usp_read_script_stack(usp_runtime *runtime, const usp_memory *memory,
                           const usp_runtime_thread *thread, usp_script_stack *stack);

/* The same, for memory that is cheap to read a word at a time. */
bool usp_read_script_stack_from(usp_runtime *runtime, const usp_memory *copy,
                                const usp_runtime_thread *thread, usp_script_stack *stack);

/* Replaces `native` with the frames of a walk. */
bool usp_walk_native(usp_space *space, const usp_registers *registers,
                     const usp_walk_options *options, usp_native_stack *native);

/* Gives each frame its `native`, and leaves them in that order. If they do not fit the native
 * stack, it drops them all and sets the problem. */
void usp_place_script_stack(const usp_runtime *runtime, const usp_native_stack *native,
                            usp_script_stack *stack);

/* Makes the public form of a stack that has been placed, with all its parts in `arena`. */
bool usp_publish_script_stack(const usp_script_stack *stack, const usp_native_stack *native,
                              usp_arena *arena, usp_interpreted_stack *result);

void usp_script_stack_free(usp_script_stack *stack);

/* What a walk's start tells of its thread. */
usp_runtime_thread usp_runtime_thread_of(const usp_arch *arch, uint64_t id,
                                         const usp_registers *registers,
                                         const usp_walk_options *options);

#endif
