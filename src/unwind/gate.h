/* Lets walkers read shared data without a lock, and a writer wait until they have left.
 * Entering and leaving are async-signal-safe and may nest. */
#ifndef USP_UNWIND_GATE_H
#define USP_UNWIND_GATE_H

#include "base/hash.h"
#include "base/os.h"

enum { USP_GATE_LANES = 8 };

/* Zero is an open gate with nobody inside. */
typedef struct usp_gate {
    atomic_uint phase;
    struct {
        char own_cache_line[64 - 2 * sizeof(atomic_uint)];
        atomic_uint inside[2];
    } lanes[USP_GATE_LANES];
} usp_gate;

typedef atomic_uint *usp_gate_pass;

static inline usp_gate_pass usp_gate_enter(usp_gate *gate) {
    /* Threads have different stacks, so a local's address spreads them over the lanes. */
    char local;
    uint32_t lane = usp_hash((uintptr_t)&local >> 16) % USP_GATE_LANES;
    usp_gate_pass pass = &gate->lanes[lane].inside[atomic_load(&gate->phase) & 1];
    atomic_fetch_add(pass, 1);
    return pass;
}

static inline void usp_gate_leave(usp_gate_pass pass) {
    atomic_fetch_sub_explicit(pass, 1, memory_order_release);
}

/* Returns once all who were inside at the call have left. Newcomers count in the other phase, so
 * they cannot starve it. One writer at a time. */
static inline void usp_gate_drain(usp_gate *gate) {
    for (int round = 0; round < 2; round++) {
        unsigned phase = atomic_fetch_add(&gate->phase, 1) & 1;
        for (size_t lane = 0; lane < USP_GATE_LANES; lane++)
            for (unsigned attempt = 0; atomic_load(&gate->lanes[lane].inside[phase]); attempt++)
                usp_back_off(attempt);
    }
}

#endif
