/* Which blocks are never freed, in a trace that is read backward. Each freeing is kept only until
 * its allocation is met, so memory goes with the size of the heaps, not the number of events. */
#ifndef USP_TARGETS_ETL_HEAPS_H
#define USP_TARGETS_ETL_HEAPS_H

#include "base/intern.h"
#include "formats/etl/record.h"

/* Zero is empty. */
typedef struct usp_etl_heaps {
    usp_interner by_handle;
} usp_etl_heaps;

/* Takes the records of heaps. `*stays` tells whether this one leaves a block that lasts to the end.
 * False if there is no memory. */
bool usp_etl_heaps_note(usp_etl_heaps *heaps, const usp_etl_record *record, bool *stays);

void usp_etl_heaps_free(usp_etl_heaps *heaps);

#endif
