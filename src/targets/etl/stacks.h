/* Finding the stack of an event, in a trace that is read backward.
 *
 * Windows logs a stack after its event, and in parts. The kernel's part follows at once. The user's
 * part is walked when the thread next leaves the kernel, once for all events since it went in.
 * Either may be just a key in a cache, whose stack is logged when it is evicted, or at the trace's
 * end. Read backward, all of that precedes the event, so no sample has to wait in memory. */
#ifndef USP_TARGETS_ETL_STACKS_H
#define USP_TARGETS_ETL_STACKS_H

#include "base/alloc.h"
#include "base/dict.h"
#include "base/error.h"
#include "formats/etl/record.h"

enum { USP_ETL_DEEPEST_PART = 1024, USP_ETL_MOST_PARTS = 3 /* WOW64 has two for the user. */ };

typedef struct usp_stack_part {
    uint32_t references;
    uint32_t count;
    uint64_t addresses[]; /* Innermost first. */
} usp_stack_part;

/* Zero is empty. */
typedef struct usp_etl_stacks {
    usp_dict cached;  /* Parts, by key. */
    usp_dict threads; /* What each has logged for events that are still to come. */
    uint64_t bytes;
} usp_etl_stacks;

/* Takes the records of stacks and keys. */
usp_status usp_etl_stacks_note(usp_etl_stacks *stacks, const usp_etl_record *record,
                               uint16_t processor, usp_error *error);

void usp_etl_stacks_free(usp_etl_stacks *stacks);

typedef struct usp_logged_stack {
    const usp_stack_part *parts[USP_ETL_MOST_PARTS]; /* Innermost first. */
    size_t count;
    /* The user's part for an earlier event, if the thread was in the kernel from then on. */
    const usp_stack_part *shared;
    uint32_t pid;
    bool lacks_key; /* A part's key is never explained. */
} usp_logged_stack;

/* Valid until the next record is noted. */
usp_logged_stack usp_etl_stack_of(const usp_etl_stacks *stacks, const usp_etl_record *event,
                                  uint16_t processor);

#endif
