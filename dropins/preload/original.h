/* Reaching the functions that this library stands in for. */
#ifndef PRELOAD_ORIGINAL_H
#define PRELOAD_ORIGINAL_H

#include <stdbool.h>
#include <unspool/self.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALLER() __builtin_return_address(0)

typedef void (*any_function)(void);

typedef struct original {
    const char *name;
    _Atomic any_function global;
} original;

/* The function that the code at `caller` would have called without this library, or NULL. */
any_function find_original(original *wanted, const void *caller);

/* Whether a JIT has given libgcc frames, which only the originals can then walk. */
extern _Atomic bool has_registered_frames;

/* Other libraries' constructors, and their malloc hooks, may run before ours. */
static inline bool is_ready(void) {
    return usp_self_space() || usp_self_init() == USP_OK;
}

#endif
