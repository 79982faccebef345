/* Cache keys for modules that can be unloaded unannounced.
 *
 * Such a module's rules are not cached under its addresses, where another library may be tomorrow.
 * Each build gets a range of keys of its own that is never given out again, so nothing has to be
 * invalidated, and a library that is loaded again finds its rules still there.
 * Lock-free and async-signal-safe. */
#ifndef USP_SPACE_MODULE_KEYS_H
#define USP_SPACE_MODULE_KEYS_H

#include "base/bytes.h"

#include <stdatomic.h>

enum { USP_MODULE_KEY_WORDS = 5, USP_MODULE_KEY_SLOTS = 512 };

/* Zero is empty. */
typedef struct usp_module_keys {
    _Atomic uint64_t keys_used;
    struct usp_module_key {
        atomic_uint version; /* Odd while it is being written. */
        _Atomic uint64_t identity[USP_MODULE_KEY_WORDS];
        _Atomic uint64_t first_key;
    } slots[USP_MODULE_KEY_SLOTS];
} usp_module_keys;

/* The key for the first byte of the module with this id and size. Without an id, or once keys have
 * run out, it is one that the cache refuses. */
uint64_t usp_first_key(usp_module_keys *keys, usp_span id, uint64_t size);

#endif
