#include "targets/etl/heaps.h"

#include "base/dict.h"

typedef struct {
    usp_dict freed; /* Addresses. */
    bool is_destroyed;
} heap;

bool usp_etl_heaps_note(usp_etl_heaps *heaps, const usp_etl_record *record, bool *stays) {
    uint64_t key[] = {record->pid, record->heap};
    heaps->by_handle.value_size = sizeof(heap);
    heap *own = usp_intern_value(&heaps->by_handle, key, sizeof key);
    *stays = false;
    if (!own || own->is_destroyed)
        return own != NULL;
    if (record->kind == USP_RECORD_HEAP_DESTROY) {
        own->is_destroyed = true;
        usp_dict_free(&own->freed);
        return true;
    }
    if (record->kind != USP_RECORD_FREE)
        *stays = !usp_dict_remove(&own->freed, record->address);
    /* Resizing a block replaces what was allocated there before. */
    return record->kind == USP_RECORD_ALLOCATE || usp_dict_put(&own->freed, record->address, 1);
}

void usp_etl_heaps_free(usp_etl_heaps *heaps) {
    for (uint32_t id = 1; id <= usp_interned_count(&heaps->by_handle); id++)
        usp_dict_free(&((heap *)usp_interned_value(&heaps->by_handle, id))->freed);
    usp_interner_free(&heaps->by_handle);
}
