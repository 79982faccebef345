#include "space/loaded_image.h"

#include "base/hash.h"

/* A walk that is abandoned keeps its slot for ever. Only then are the spare ones ever touched. */
enum { HOMES = 128, SLOTS = 4096, CHOICES = 4, BEING_WRITTEN = 1 << 30 };

static usp_loaded_image slots[SLOTS];

void usp_read_loaded(usp_loaded_image *loaded) {
    memset(loaded->storage, 0, sizeof loaded->storage);
    usp_arena arena = usp_arena_over(loaded->storage, sizeof loaded->storage);
    usp_image_source source = usp_source_in_place(&loaded->listing.range);
    source.program_headers = loaded->listing.program_headers;
    loaded->is_read = usp_image_read(&source, &arena, &loaded->image, NULL) == USP_OK;
}

USP_HOT void usp_release_loaded(usp_loaded_image *loaded) {
    if (loaded)
        atomic_fetch_sub(&loaded->users, 1);
}

static bool hold_if_current(usp_loaded_image *slot, uint64_t base, uint64_t state) {
    if (atomic_load_explicit(&slot->base, memory_order_relaxed) != base)
        return false;
    if (atomic_fetch_add(&slot->users, 1) < BEING_WRITTEN && atomic_load(&slot->base) == base &&
        slot->loader_state == state)
        return true;
    usp_release_loaded(slot);
    return false;
}

/* The library's own old slot or an empty one, or else the next that no walk is using. */
static usp_loaded_image *claim(size_t home, uint64_t base) {
    for (size_t i = 0; i < CHOICES + SLOTS; i++) {
        usp_loaded_image *slot = &slots[(home + (i < CHOICES ? i : i - CHOICES)) % SLOTS];
        uint64_t held = atomic_load(&slot->base);
        if ((i >= CHOICES || !held || held == base) &&
            atomic_compare_exchange_strong(&slot->users, &(uint32_t){0}, BEING_WRITTEN))
            return slot;
    }
    return NULL;
}

usp_loaded_image *usp_hold_loaded(const usp_host *host, const usp_loaded *found) {
    uint64_t base = found->range.start, state = host->loader_state();
    size_t home = usp_hash(base) % HOMES;
    for (size_t i = 0; state && i < CHOICES; i++)
        if (hold_if_current(&slots[(home + i) % SLOTS], base, state))
            return &slots[(home + i) % SLOTS];
    usp_loaded_image *slot = claim(home, base);
    if (!slot)
        return NULL;
    slot->listing = *found;
    slot->loader_state = state;
    bool has_headers = !host->identify || host->identify(&slot->listing);
    if (has_headers)
        usp_read_loaded(slot);
    atomic_store(&slot->base, has_headers ? base : 0);
    atomic_fetch_sub(&slot->users, BEING_WRITTEN - (uint32_t)has_headers);
    return has_headers ? slot : NULL;
}
