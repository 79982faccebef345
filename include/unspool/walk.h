/* Walking a stack, a frame at a time with a cursor or all at once. Both give the same frames.
 *
 * Unless it has USP_WALK_MAY_BLOCK, a walk takes no lock, allocates nothing, opens nothing and
 * preserves errno: it is async-signal-safe and re-entrant if the space's callbacks are. */
#ifndef UNSPOOL_WALK_H
#define UNSPOOL_WALK_H

#include <unspool/space.h>

/* How a frame was recovered from its callee. */
typedef uint8_t usp_trust;
enum {
    USP_TRUST_CONTEXT = 0,       /* The registers that the walk started from. */
    USP_TRUST_RUNTIME = 1,       /* The embedder's callback for generated code. */
    USP_TRUST_CFI = 2,           /* A compiler's tables, or the kernel's signal frame. */
    USP_TRUST_ANALYSIS = 3,      /* Derived from the function's machine code. */
    USP_TRUST_FRAME_POINTER = 4, /* The frame-pointer chain. */
    USP_TRUST_SCAN = 5           /* A search of the stack. */
};

/* Why a walk ended. */
typedef uint32_t usp_stop_reason;
enum {
    USP_STOP_NONE = 0,     /* It has not. */
    USP_STOP_COMPLETE = 1, /* The stack is whole, and every frame in it is real. */
    USP_STOP_FRAME_LIMIT = 2,
    USP_STOP_MEMORY_UNREADABLE = 3,
    USP_STOP_STACK_COPY_ENDED = 4,
    USP_STOP_NO_MODULE = 5,
    USP_STOP_NO_UNWIND_INFO = 6,
    USP_STOP_BAD_UNWIND_INFO = 7,
    USP_STOP_NO_PROGRESS = 8,
    USP_STOP_BAD_ARGUMENT = 9, /* It could not start; `cause` names the caller's mistake. */
    /* It reached the outermost frame, but through a scan or a step that may have skipped a frame.
     * `address` is in the first frame whose caller was guessed. */
    USP_STOP_GUESSED = 10
};

typedef struct usp_stop {
    usp_stop_reason reason;
    uint32_t flags;    /* The last frame's USP_FRAME_ flags. */
    uint64_t pc;       /* The last frame found. */
    uint64_t address;  /* What could not be read or believed, or an offset in a damaged table. */
    const char *cause; /* A static phrase, or NULL. */
    const char *table; /* The static name of the table at fault, or NULL. */
} usp_stop;

enum {
    /* The walk may open files, analyse code, allocate and lock. Set it whenever the thread is
     * not in a signal handler and holds no other thread suspended. */
    USP_WALK_MAY_BLOCK = 1,
    USP_WALK_NO_SCAN = 2,
    USP_WALK_NO_FRAME_POINTERS = 4,
    USP_WALK_NO_ANALYSIS = 8,
    USP_WALK_NO_TABLES = 16, /* For testing the other strategies. */
    USP_WALK_NO_CACHE = 32,  /* For testing the caches. */
    /* The stack copy reaches the stack's base, so its end is not a cut. */
    USP_WALK_WHOLE_STACK = 64
};

/* A thread's memory of its recent calls of usp_walk. Their stacks share most of their frames, which
 * a trail lets the walk verify instead of look up; the result is the same. One walk at a time may
 * use a trail, with any space. */
typedef struct usp_trail usp_trail;

/* `bytes` bounds its memory and so the number of frames that it remembers; 0 means 16 KiB. */
USP_API usp_status usp_trail_create(size_t bytes, usp_trail **trail, usp_error *error);
USP_API void usp_trail_destroy(usp_trail *trail);

/* Whatever these point to must stay valid during the walk. */
typedef struct usp_walk_options {
    uint32_t size;
    uint32_t flags;
    /* A copy of `stack_size` bytes of the stack at `stack_address`. It is read in preference to
     * the space's reader, and the reader is not asked for what lies just past its end. */
    const void *stack;
    uint64_t stack_address;
    uint64_t stack_size;
    /* For usp_walk only; each is optional, and the arrays are as long as `pcs`. */
    usp_trail *trail;
    usp_trust *trusts;
    uint8_t *frame_flags;
} usp_walk_options;

enum {
    /* The pc is a return address: the call, and so the line to show, is just before it. */
    USP_FRAME_AFTER_CALL = 1,
    /* The sp is a lower bound, as after a frame-pointer step on arm64. Cursors only. */
    USP_FRAME_SP_ESTIMATED = 2,
    /* Memory ran out during the step from this frame; a later walk may get further. Stops only. */
    USP_FRAME_NO_MEMORY = 4
};

typedef struct usp_frame {
    uint64_t pc; /* Without authentication bits, and not reduced by one. */
    uint64_t sp;
    usp_trust trust;
    uint8_t flags;
    uint8_t mode_bits; /* Cleared from `pc`: on ARM, 1 for a return address into Thumb code. */
    uint8_t reserved[5];
} usp_frame;

/* Stores up to `capacity` program counters, innermost first, and returns how many. `stop` may be
 * NULL. What usp_cursor_init would refuse gives no frames and USP_STOP_BAD_ARGUMENT. */
USP_API size_t usp_walk(usp_space *space, const usp_registers *registers,
                        const usp_walk_options *options, uint64_t *pcs, size_t capacity,
                        usp_stop *stop);

/* Storage for a cursor, so that it can live on a signal stack. It holds no resource: copy it or
 * drop it at any time. One thread at a time may use it. */
typedef struct usp_cursor {
    uint64_t opaque[96];
} usp_cursor;

/* Puts the cursor on the frame that `registers` describe. USP_ERROR_ARGUMENT means that they are
 * not of the space's CPU or lack a pc or sp, that a flag is unknown, or that `options` lack their
 * `size`; usp_cursor_stop then tells which. */
USP_API usp_status usp_cursor_init(usp_cursor *cursor, usp_space *space,
                                   const usp_registers *registers, const usp_walk_options *options);

/* Moves to the caller and returns USP_STOP_NONE, or stays and returns why there is none. */
USP_API usp_stop_reason usp_cursor_step(usp_cursor *cursor);

USP_API void usp_cursor_frame(const usp_cursor *cursor, usp_frame *frame);

/* The current frame's registers: the callee-saved ones that could be recovered. */
USP_API void usp_cursor_registers(const usp_cursor *cursor, usp_registers *registers);

/* Why the last step failed. */
USP_API void usp_cursor_stop(const usp_cursor *cursor, usp_stop *stop);

/* Writes a sentence that names the module, the address and what would help, cut to fit `size`.
 * Returns its full length, as snprintf does. Not async-signal-safe. */
USP_API size_t usp_stop_describe(usp_space *space, const usp_stop *stop, char *text, size_t size);

/* "cfi", "frame-pointer", "stack-copy-ended" and so on. Static. */
USP_API const char *usp_trust_name(usp_trust trust);
USP_API const char *usp_stop_reason_name(usp_stop_reason reason);

#endif
