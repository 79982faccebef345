#include "formats/breakpad/records.h"

bool usp_records_seal(usp_records *records, usp_record_list *list, usp_span text,
                      usp_arena *arena) {
    usp_record *items = usp_arena_alloc(arena, list->count, sizeof *items);
    if (items && list->count) {
        memcpy(items, list->items, list->count * sizeof *items);
        usp_sort_by_key(items, list->count, sizeof *items);
        *records = (usp_records){items, list->count, text.data + text.size};
    }
    usp_free(list->items);
    *list = (usp_record_list){0};
    return items != NULL;
}

const usp_record *usp_records_holding(const usp_records *records, uint64_t address) {
    /* STACK WIN has a record for each step of a prologue, and they nest. */
    enum { MAX_NESTING = 64 };
    const usp_record *best = NULL;
    size_t rank = usp_records_rank(records, address);
    for (size_t i = rank; i > 0 && rank - i < MAX_NESTING; i--) {
        const usp_record *record = &records->items[i - 1];
        if (best && record->key != best->key)
            break;
        /* The sort is not stable, so break ties by size and then by place in the file. */
        if (address - record->key < record->size &&
            (!best || record->size < best->size ||
             (record->size == best->size && record->rest < best->rest)))
            best = record;
    }
    return best;
}
