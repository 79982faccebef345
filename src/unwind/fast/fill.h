/* The common miss: an address that a loaded binary's own table covers. The stepper would cache the
 * same rule, but by way of much more code, which a sampler finds cold. Async-signal-safe. */
#ifndef USP_UNWIND_FAST_FILL_H
#define USP_UNWIND_FAST_FILL_H

#include "space/space.h"

/* Looks the rule up and caches it. 0 if the stepper must see to the address. */
usp_entry usp_fill_cache(usp_space *space, usp_query query);

#endif
