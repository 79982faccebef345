/* Stacks of the calling process. */
#ifndef UNSPOOL_SELF_H
#define UNSPOOL_SELF_H

#include <unspool/walk.h>

enum {
    /* Linux: never call process_vm_readv. No walk of this process does, with or without it. */
    USP_SELF_NO_PROCESS_VM_READV = 1
};

typedef struct usp_self_options {
    uint32_t size;
    uint32_t flags;
    uint32_t cache_bytes; /* As in usp_space_options. */
    uint32_t trail_bytes; /* As for usp_trail_create. */
    uint32_t trail_count; /* Threads that can keep a trail at once; 64 by default. */
} usp_self_options;

/* Call one of these once, outside signal handlers; later calls do nothing. On Linux they do not
 * call malloc, so a malloc hook may call them. */
USP_API usp_status usp_self_init(void);
USP_API usp_status usp_self_init_with(const usp_self_options *options, usp_error *error);

/* Brings the module list up to date. Only walks that may not block need this, after dlopen, and
 * only where the C library has no _dl_find_object (glibc before 2.35, musl). */
USP_API usp_status usp_self_refresh(usp_error *error);

/* Everything below is async-signal-safe, and returns 0 or NULL before usp_self_init. A corrupt
 * stack ends a walk without a fault; docs/api.md describes the one race that is the exception. */

/* This process's address space, for cursors, usp_walk and runtime code. The library owns it. */
USP_API usp_space *usp_self_space(void);

/* As backtrace(3): stores up to `capacity` return addresses, and pcs[0] is in the caller. It never
 * scans the stack. */
USP_API size_t usp_backtrace(void **pcs, size_t capacity);

/* The same for the code that a signal or exception interrupted on this thread: `context` is the
 * handler's ucontext_t, or a CONTEXT on Windows, and pcs[0] is the interrupted instruction.
 * Without a `context` it is usp_backtrace, with the reason why that ended. `stop` may be NULL. */
USP_API size_t usp_backtrace_from(const void *context, void **pcs, size_t capacity, usp_stop *stop);

/* Whether the caller is on its thread's own stack, and `size` more bytes of that are known to be
 * there. A hook that may be called on a coroutine can tell by this when to move to a larger stack.
 */
USP_API int32_t usp_self_has_stack_room(size_t size);

/* The caller's registers as they will be when this returns. They can be walked until the caller
 * itself returns. Needs no init. */
USP_API void usp_self_registers(usp_registers *registers);

/* The registers in this host's ucontext_t, or CONTEXT on Windows. Needs no init. */
USP_API void usp_self_context_registers(const void *context, usp_registers *registers);

/* Copies this thread's stack from just below the sp in `registers` toward its base, to be walked
 * later or elsewhere, and points the `stack` fields and flags of `options` at the copy. Returns its
 * size, or 0 if `options` set fields but not their `size`. */
USP_API size_t usp_self_copy_stack(const usp_registers *registers, void *buffer, size_t capacity,
                                   usp_walk_options *options);

#endif
