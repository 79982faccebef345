/* What a walk must know of the target's operating system. */
#ifndef USP_UNWIND_OS_OS_H
#define USP_UNWIND_OS_OS_H

#include "unwind/lookup.h"

/* Functions are optional unless marked. Those with `found` may use it as scratch space. */
typedef struct usp_os_ops {
    /* The libraries in which threads begin. Ends with NULL. */
    const char *const *entry_modules;
    /* How far from a stack's base the system may have left words that look like frames. */
    uint32_t debris_size;
    uint32_t stack_granularity; /* Stacks end at a multiple of this; 0 if anywhere. */

    /* Whether the ABI has every function that calls keep the frame-pointer chain. */
    bool (*keeps_frame_chain)(const usp_arch *arch);
    /* Whether the query's pc is in code that the system makes functions return to, and its rule. */
    bool (*trampoline)(const usp_pc_info *info, usp_query query, usp_rule *rule);
    /* Whether the frame is a thread's first although its own rule would lead on. */
    bool (*has_inherited_caller)(usp_walker *walker, usp_found_rule *found);
    /* The rule for a frame that a system call has changed under its tables. */
    bool (*in_system_call)(usp_walker *walker, usp_found_rule *found);
    /* Required. Whether the stack shows the frame to be a thread's first, though no file says so.
     */
    bool (*is_thread_start)(usp_walker *walker);
    /* Whether a frame with this return address and sp is one of a thread's first few. */
    bool (*begins_thread)(usp_walker *walker, uint64_t pc, uint64_t sp);
    /* Whether the frame's table may give an interrupted pc as if it were a return address. */
    bool (*may_have_interrupted)(usp_walker *walker);
    /* Why a user cannot have the library at `path`, or NULL. */
    const char *(*why_unavailable)(const char *path);
} usp_os_ops;

extern const usp_os_ops usp_linux_ops, usp_windows_ops, usp_apple_ops;

static inline const usp_os_ops *usp_os_of(const usp_space *space) {
    switch (space->os) {
    case USP_OS_WINDOWS:
        return &usp_windows_ops;
    case USP_OS_MACOS:
    case USP_OS_IOS:
        return &usp_apple_ops;
    default:
        return &usp_linux_ops;
    }
}

static inline bool usp_os_trampoline(const usp_pc_info *info, usp_query query, usp_rule *rule) {
    const usp_os_ops *os = usp_os_of(info->space);
    return os->trampoline && os->trampoline(info, query, rule);
}

/* Whether `address` is in a module with this name, in any case, and with any version after it. */
bool usp_is_in_module_named(const usp_space *space, uint64_t address, const char *name);

/* Whether the walker's frame is in one of the system's `entry_modules`. */
bool usp_is_in_entry_module(const usp_walker *walker);

#endif
