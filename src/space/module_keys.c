#include "space/module_keys.h"

#include "base/hash.h"
#include "space/rule_cache.h"

#define UNCACHED (2 * USP_ADDRESS_KEYS)

/* 0 unless the slot held this identity throughout. */
static uint64_t read_slot(struct usp_module_key *slot, const uint64_t *identity) {
    unsigned version = atomic_load_explicit(&slot->version, memory_order_acquire);
    for (size_t i = 0; i < USP_MODULE_KEY_WORDS; i++)
        if (atomic_load_explicit(&slot->identity[i], memory_order_acquire) != identity[i])
            return 0;
    uint64_t key = atomic_load_explicit(&slot->first_key, memory_order_acquire);
    return version % 2 == 0 && atomic_load(&slot->version) == version ? key : 0;
}

/* Gives up if another walker is writing, which may be the one that this handler interrupted. */
static void write_slot(struct usp_module_key *slot, const uint64_t *identity, uint64_t key) {
    unsigned version = atomic_load(&slot->version);
    if (version % 2 || !atomic_compare_exchange_strong(&slot->version, &version, version + 1))
        return;
    for (size_t i = 0; i < USP_MODULE_KEY_WORDS; i++)
        atomic_store(&slot->identity[i], identity[i]);
    atomic_store(&slot->first_key, key);
    atomic_store(&slot->version, version + 2);
}

uint64_t usp_first_key(usp_module_keys *keys, usp_span id, uint64_t size) {
    enum { CHOICES = 4, PAGE = 4096 };
    uint64_t identity[USP_MODULE_KEY_WORDS] = {size};
    if (!id.size || atomic_load(&keys->keys_used) >= USP_ADDRESS_KEYS / 2)
        return UNCACHED;
    memcpy(identity + 1, id.data, usp_clamp(id.size, sizeof identity - sizeof size));

    size_t home = usp_hash(identity[0] + identity[1]);
    struct usp_module_key *victim = NULL;
    for (size_t i = 0; i < CHOICES; i++) {
        struct usp_module_key *slot = &keys->slots[(home + i) % USP_MODULE_KEY_SLOTS];
        uint64_t key = read_slot(slot, identity);
        if (key)
            return key;
        if (!victim || atomic_load(&slot->first_key) < atomic_load(&victim->first_key))
            victim = slot; /* Empty, or else the oldest. */
    }
    /* One key more than bytes: a call can be a module's last instruction. */
    uint64_t key =
        USP_ADDRESS_KEYS + atomic_fetch_add(&keys->keys_used, usp_align_up(size + 1, PAGE));
    write_slot(victim, identity, key);
    return key;
}
