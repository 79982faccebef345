/* The inside of an address space. */
#ifndef USP_SPACE_SPACE_H
#define USP_SPACE_SPACE_H

#include "space/budget.h"
#include "space/host.h"
#include "space/module_map.h"
#include "space/rule_cache.h"

#include <unspool/space.h>

enum { USP_MISSED_SLOTS = 256 };

struct usp_space {
    const usp_arch *arch;
    usp_os os;
    uint64_t address_mask; /* The bits of a return address that are not an authentication code. */
    usp_memory memory;
    usp_provider provider;
    const usp_host *host; /* NULL unless the target is this process. */
    usp_budget *budget;   /* NULL unless the target is a dump. */
    /* Optional, and may block: the rule for generated code that has no table. */
    bool (*analyse_generated)(void *context, usp_query query, usp_answer *answer);
    void *generated_context;
    usp_cache cache;
    usp_module_map modules;
    usp_mutex changing; /* Held by whoever changes `modules`. */
    /* Twice each pc that a walk could not resolve without blocking, plus 1 if after a call. */
    _Atomic uint64_t missed[USP_MISSED_SLOTS];
};

/* Sets up a zeroed space without calling malloc. */
usp_status usp_space_init(usp_space *space, const usp_space_options *options, usp_error *error);

/* Nothing announces an unloading, so each walk begins with this. Async-signal-safe. */
static inline void usp_space_notice_unloads(usp_space *space) {
    uint64_t state = space->host ? space->host->loader_state() : 0;
    if (USP_UNLIKELY(state !=
                     atomic_load_explicit(&space->cache.loader_state, memory_order_acquire)))
        usp_cache_drop_unloadable(&space->cache, state);
}

/* Adds a module and takes a reference to it. */
usp_status usp_space_insert(usp_space *space, usp_module *module, usp_error *error);

/* The two halves of usp_space_retire, for a host. The first is safe under the loader's lock. The
 * second frees modules, but leaves those whose embedder waits to be called back. */
usp_status usp_space_unlist(usp_space *space, uint64_t address, uint64_t length, usp_error *error);
void usp_space_reclaim_own(usp_space *space);

/* As usp_space_next_module, without asking the loader first. */
usp_module *usp_space_next_listed(usp_space *space, uint64_t address);

/* The module that is at `address` now, though the list may be out of date. If it is a library that
 * can be unloaded, it lasts as long as the process. `is_on_stack` is as for the host's
 * `find_library`. Async-signal-safe. */
usp_pin usp_space_pin_current(usp_space *space, uint64_t address, bool is_on_stack);

/* In a forked child, forgets the walkers and writers that were left behind in other threads. */
void usp_space_after_fork(usp_space *space);

/* Async-signal-safe. */
void usp_space_note_missed(usp_space *space, usp_query query);

#endif
