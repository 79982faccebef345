#include "targets/windows/dll_list.h"

#include <stdatomic.h>

/* A slot's `serial` is one of these, or that of its DLL. */
#define VACANT 0u
#define BEING_FILLED UINT32_MAX

enum { SERIALS_KEPT = 4 };

typedef struct {
    _Atomic uint32_t serial;
    atomic_uintptr_t base, size, path, path_size;
    _Atomic uint32_t tenants;
    uint32_t serials[SERIALS_KEPT]; /* Of the latest tenants, since a walk may still read one. */
} dll_slot;

static dll_slot slots[USP_MOST_DLLS];
static atomic_size_t slots_end;
static _Atomic uint32_t last_serial, version;

static uint32_t next_serial(void) {
    uint32_t serial;
    do
        serial = atomic_fetch_add(&last_serial, 1) + 1;
    while (serial == VACANT || serial == BEING_FILLED);
    return serial;
}

static void add(uintptr_t base, uintptr_t size, uintptr_t path, uintptr_t path_size) {
    for (size_t i = 0; i < USP_MOST_DLLS; i++) {
        dll_slot *slot = &slots[i];
        if (!atomic_compare_exchange_strong(&slot->serial, &(uint32_t){VACANT}, BEING_FILLED))
            continue;
        uint32_t serial = next_serial();
        slot->serials[(atomic_fetch_add(&slot->tenants, 1) + 1) % SERIALS_KEPT] = serial;
        atomic_store(&slot->base, base);
        atomic_store(&slot->size, size);
        atomic_store(&slot->path, path);
        atomic_store(&slot->path_size, path_size);
        atomic_store(&slot->serial, serial);
        size_t end = atomic_load(&slots_end);
        while (end <= i && !atomic_compare_exchange_weak(&slots_end, &end, i + 1))
            continue;
        atomic_fetch_add(&version, 1);
        return;
    }
}

/* A DLL that was loaded just as the callback was registered can be in two slots. */
static void remove_at(uintptr_t base) {
    usp_dll dll;
    for (size_t i = 0; i < usp_dll_list_end(); i++)
        if (usp_dll_in_slot(i, &dll) && dll.base == base)
            atomic_store(&slots[i].serial, VACANT);
    atomic_fetch_add(&version, 1);
}

/* UNICODE_STRING and LDR_DLL_NOTIFICATION_DATA, the second of which no header declares. */
typedef struct {
    USHORT size, capacity;
    const wchar_t *text;
} counted_string;

typedef struct {
    ULONG flags;
    const counted_string *path, *name;
    void *base;
    ULONG size;
} notification;

void CALLBACK usp_dll_list_notify(ULONG reason, const void *data, void *context) {
    enum { LOADED = 1 };
    const notification *dll = data;
    (void)context;
    remove_at((uintptr_t)dll->base);
    if (reason == LOADED)
        add((uintptr_t)dll->base, dll->size, (uintptr_t)dll->path->text, dll->path->size);
}

void usp_dll_list_add(uintptr_t base, uintptr_t size) {
    usp_dll known;
    if (!usp_dll_at(base, &known))
        add(base, size, 0, 0);
}

uint32_t usp_dll_list_version(void) {
    return atomic_load(&version);
}

size_t usp_dll_list_end(void) {
    return atomic_load(&slots_end);
}

bool usp_dll_in_slot(size_t index, usp_dll *dll) {
    dll_slot *slot = &slots[index];
    dll->slot = index;
    dll->serial = atomic_load(&slot->serial);
    dll->stored_serial = &slot->serials[atomic_load(&slot->tenants) % SERIALS_KEPT];
    dll->base = atomic_load(&slot->base);
    dll->size = atomic_load(&slot->size);
    dll->path = atomic_load(&slot->path);
    dll->path_size = atomic_load(&slot->path_size);
    return dll->serial != VACANT && dll->serial != BEING_FILLED && usp_dll_is_still_loaded(dll);
}

bool usp_dll_at(uint64_t address, usp_dll *dll) {
    for (size_t i = 0, end = usp_dll_list_end(); i < end; i++)
        if (address - atomic_load(&slots[i].base) < atomic_load(&slots[i].size) &&
            usp_dll_in_slot(i, dll) && address - dll->base < dll->size)
            return true;
    return false;
}

bool usp_dll_is_still_loaded(const usp_dll *dll) {
    return atomic_load(&slots[dll->slot].serial) == dll->serial;
}
