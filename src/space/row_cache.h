/* The rule cache's table of rows, for interrupted pcs. */
#ifndef USP_SPACE_ROW_CACHE_H
#define USP_SPACE_ROW_CACHE_H

#include "space/rule_cache.h"

/* One cache line. */
typedef struct usp_row_bucket {
    struct usp_row {
        _Atomic uint64_t range; /* Its length above its first address. */
        _Atomic usp_entry entry;
    } ways[4];
} usp_row_bucket;

/* A row that is being written: reserved, then published unless its rule is out of date. */
struct usp_row *usp_row_reserve(usp_cache *cache, const usp_cache_item *item, bool *evicts);
bool usp_row_publish(struct usp_row *row, const usp_cache_item *item, usp_entry entry,
                     bool is_current);

/* Drops the rows that hold addresses from `first` to `last`, if their entries have all of `bits`.
 */
void usp_rows_drop(usp_cache *cache, uint64_t first, uint64_t last, usp_entry bits);

#endif
