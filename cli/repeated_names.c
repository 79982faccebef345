#include "repeated_names.h"

#include <stdlib.h>
#include <string.h>

/* All that the names depend on. */
typedef struct {
    uint64_t pc, caller_pc;
    uint64_t kinds;
} frame_key;

typedef struct {
    frame_key key;
    size_t count, tail_call_count;
    usp_symbol symbols[];
} known_frame;

enum { SLOT_BITS = 10 };

static known_frame *slots[1 << SLOT_BITS];

static known_frame *copy_of(frame_key key, const frame_names *names) {
    known_frame *copy =
        malloc(sizeof *copy + (names->count + names->tail_call_count) * sizeof(usp_symbol));
    if (!copy)
        return NULL;
    *copy = (known_frame){key, names->count, names->tail_call_count};
    memcpy(copy->symbols, names->symbols, names->count * sizeof(usp_symbol));
    memcpy(copy->symbols + names->count, names->tail_calls,
           names->tail_call_count * sizeof(usp_symbol));
    return copy;
}

void name_frame_once(frame_names *names, usp_space *space, usp_module *module,
                     const usp_frame *frame, const usp_frame *caller) {
    frame_key key = {frame->pc, caller ? caller->pc : 0, frame->flags};
    if (caller)
        key.kinds |= (uint64_t)caller->flags << 16 | (uint64_t)caller->trust << 32;
    known_frame **slot =
        &slots[(key.pc + 31 * key.caller_pc) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
    const known_frame *known = *slot;
    if (known && memcmp(&known->key, &key, sizeof key) == 0) {
        names->module = module;
        names->count = known->count;
        names->tail_call_count = known->tail_call_count;
        memcpy(names->symbols, known->symbols, known->count * sizeof(usp_symbol));
        memcpy(names->tail_calls, known->symbols + known->count,
               known->tail_call_count * sizeof(usp_symbol));
        return;
    }
    name_frame(names, module, frame);
    if (caller)
        name_tail_calls(names, space, frame, caller);
    if (names->count) {
        free(*slot);
        *slot = copy_of(key, names);
    }
}

void forget_repeated_names(void) {
    for (size_t i = 0; i < COUNT(slots); i++) {
        free(slots[i]);
        slots[i] = NULL;
    }
}
