/* The frames that an interpreter keeps for itself, in their places among the native ones. */
#ifndef UNSPOOL_INTERPRETED_H
#define UNSPOOL_INTERPRETED_H

#include <unspool/target.h>

/* The strings are the target's, in UTF-8, and must be escaped like any other untrusted text. */
typedef struct usp_interpreted_frame {
    const char *function;
    const char *qualified_name; /* With its class, where the runtime knows that. */
    const char *file;
    uint64_t native_sp; /* The sp of the native frame that runs it. */
    uint32_t line;      /* 0 for an instruction that has none. */
    uint32_t reserved[3];
} usp_interpreted_frame;

enum { USP_INTERPRETED_HOLDS_LOCK = 1 /* The thread has the interpreter's lock, Python's GIL. */ };

typedef struct usp_interpreted_stack {
    uint32_t size;
    uint32_t flags;
    const usp_interpreted_frame *frames; /* Innermost first. */
    size_t frame_count;
    const char *problem; /* A static phrase for why frames are missing, or NULL. */
} usp_interpreted_stack;

/* Fills `stack` up to its `size`. The frames are of the same moment as the thread's registers, and
 * live as long as the target. USP_ERROR_NOT_FOUND for an index past the threads. */
USP_API usp_status usp_target_interpreted(const usp_target *target, uint32_t index,
                                          usp_interpreted_stack *stack);

/* The interpreter in an address space of the caller's. One thread at a time may use it. */
typedef struct usp_interpreter usp_interpreter;

/* Seeks one among the space's modules, which may open their files. USP_ERROR_NOT_FOUND if there is
 * none, and USP_ERROR_UNSUPPORTED, naming the version, for one whose frames cannot be read. The
 * space must outlive it. */
USP_API usp_status usp_interpreter_open(usp_space *space, usp_interpreter **interpreter,
                                        usp_error *error);
USP_API void usp_interpreter_close(usp_interpreter *interpreter);

/* Such as "CPython 3.12". It lives as long as the interpreter. */
USP_API const char *usp_interpreter_name(const usp_interpreter *interpreter);

/* Reads the frames of the thread with this id through the space's reader, and places them by a walk
 * from `registers` with `options`. The thread must not have run since those were taken. Fills
 * `stack` up to its `size`; the frames are valid until the next call. May block. */
USP_API usp_status usp_interpreter_read(usp_interpreter *interpreter, uint64_t thread_id,
                                        const usp_registers *registers,
                                        const usp_walk_options *options,
                                        usp_interpreted_stack *stack, usp_error *error);

#endif
