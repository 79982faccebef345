#include "formats/postfix/expression.h"

#include <stdatomic.h>

/* Only realigned frames and signal trampolines need bytecode, and they repeat themselves. */
enum { SLOTS = 4096, CAPACITY = 48 * 1024, MAX_PROBES = 64 };

struct usp_bytecode_pool {
    _Atomic uint32_t used;
    _Atomic uint32_t slots[SLOTS]; /* One more than an offset into `bytes`. */
    uint8_t bytes[CAPACITY];       /* Each expression follows its length, which is below 128. */
};

usp_bytecode_pool *usp_bytecode_pool_create(usp_arena *arena) {
    return usp_arena_alloc(arena, 1, sizeof(usp_bytecode_pool));
}

usp_span usp_bytecode_pool_bytes(const usp_bytecode_pool *pool) {
    return (usp_span){pool->bytes, CAPACITY};
}

/* Returns a value for a slot, or 0 if there is no room. */
static uint32_t append(usp_bytecode_pool *pool, usp_span bytecode) {
    uint32_t size = 1 + (uint32_t)bytecode.size, offset = atomic_load(&pool->used);
    do {
        if (size > CAPACITY - offset)
            return 0;
    } while (!atomic_compare_exchange_weak(&pool->used, &offset, offset + size));
    pool->bytes[offset] = (uint8_t)bytecode.size;
    memcpy(pool->bytes + offset + 1, bytecode.data, bytecode.size);
    return offset + 1;
}

int32_t usp_bytecode_pool_intern(usp_bytecode_pool *pool, usp_span bytecode) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < bytecode.size; i++)
        hash = (hash ^ bytecode.data[i]) * 16777619U;
    for (uint32_t probe = 0; probe < MAX_PROBES; probe++) {
        _Atomic uint32_t *slot = &pool->slots[(hash + probe) % SLOTS];
        uint32_t held = atomic_load(slot);
        if (!held) {
            /* The copy serves this caller even if another thread takes the slot first. */
            uint32_t ours = append(pool, bytecode);
            (void)atomic_compare_exchange_strong(slot, &held, ours);
            return (int32_t)ours - 1;
        }
        if (pool->bytes[held - 1] == bytecode.size &&
            memcmp(pool->bytes + held, bytecode.data, bytecode.size) == 0)
            return (int32_t)held - 1;
    }
    return -1;
}
