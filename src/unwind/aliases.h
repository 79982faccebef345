/* Cache keys for modules that can be unloaded unannounced.
 *
 * Such a module's rules are not cached under its addresses, where another library may be tomorrow.
 * Each build gets a range of keys of its own that is never given out again, so nothing has to be
 * invalidated, and a library that is loaded again finds its rules still there.
 * Lock-free and async-signal-safe. */
#ifndef USP_UNWIND_ALIASES_H
#define USP_UNWIND_ALIASES_H

#include "base/bytes.h"

#include <stdatomic.h>

enum { USP_ALIAS_WORDS = 5, USP_ALIAS_SLOTS = 512 };

/* Zero is empty. */
typedef struct usp_aliases {
    _Atomic uint64_t keys_used;
    struct usp_alias {
        atomic_uint version; /* Odd while it is being written. */
        _Atomic uint64_t identity[USP_ALIAS_WORDS];
        _Atomic uint64_t first_key;
    } slots[USP_ALIAS_SLOTS];
} usp_aliases;

/* The key for the first byte of the module with this id and size. Without an id, or once keys have
 * run out, it is one that the cache refuses. */
uint64_t usp_alias_for(usp_aliases *aliases, usp_span id, uint64_t size);

#endif
