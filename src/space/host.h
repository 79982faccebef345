/* What a space needs from the operating system when the target is this very process.
 * All but `refresh` are async-signal-safe and preserve errno. */
#ifndef USP_SPACE_HOST_H
#define USP_SPACE_HOST_H

#include "space/module.h"

/* Stack memory that a walk may read without asking. */
typedef struct usp_stack {
    uint64_t start;
    uint64_t end;
    const uint8_t *bytes; /* Of `start`. */
    bool is_whole;        /* `end` is the stack's base. */
    bool is_cut;          /* The stack goes on, but its copy does not. */
    bool can_grow;        /* The host may find more of it. */
    bool is_lasting;      /* From a host: all this holds for as long as the calling thread lives. */
    bool is_own; /* It is the calling thread's. Set only by a host with `find_generated`. */
} usp_stack;

/* A module as the loader has it right now. Its bytes are read in place. */
typedef struct usp_loaded {
    usp_range range; /* From its header. */
    usp_span program_headers;
    const void *handle; /* The loader's, or NULL. */
    usp_span id;        /* Up to 32 bytes that differ between builds; may be empty. */
    bool is_listed;     /* The host knows that the space's module is this very library. */
} usp_loaded;

typedef struct usp_host {
    /* Describes the stack that `sp` is in, as far as it is known to be mapped; perhaps as empty.
     * `is_own_frame` if the caller is running there. */
    void (*open_stack)(uint64_t sp, bool is_own_frame, usp_stack *stack);
    /* Extends a stack with `can_grow` up to at least `end`, if all of that is readable. */
    bool (*grow_stack)(usp_stack *stack, uint64_t end);
    /* Finds the library that the loader has at `address`. `listed` is the space's module there,
     * which is NULL or one that can be unloaded. */
    bool (*find_loaded)(uint64_t address, const usp_module *listed, usp_loaded *loaded);
    /* Optional. Reads the headers of a library that was found, and sets the rest of `loaded`. */
    bool (*identify)(usp_loaded *loaded);
    /* Differs once any library has been unloaded. 0 if the host cannot tell. */
    uint64_t (*loader_state)(void);
    /* Optional. The same as a module that stands for that build at that place for as long as the
     * process lives, or NULL. Unless `is_on_stack`, another thread may be unloading it. */
    usp_module *(*find_library)(uint64_t address, const usp_module *listed, bool is_on_stack);
    bool finds_new_libraries; /* Those two know of a library before any refresh. */
    /* Brings the space's modules up to date. */
    usp_status (*refresh)(usp_error *error);
    /* Optional. The rule for code in no module, from tables that a JIT has given to the system. It
     * is never cached, since they can be withdrawn unannounced. `flags` are the walk's. */
    bool (*find_generated)(usp_query query, uint32_t flags, usp_answer *answer);
} usp_host;

/* A flag that the stepper adds to the walk's while it is on a stack with `is_own`. */
enum { USP_WALK_OWN_THREAD = 1 << 30 };

#endif
