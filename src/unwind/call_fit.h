/* Whether a call can have led to a frame, perhaps through thunks and tail calls. */
#ifndef USP_UNWIND_CALL_FIT_H
#define USP_UNWIND_CALL_FIT_H

#include "unwind/return_address.h"

typedef enum usp_fit {
    USP_FIT_ELSEWHERE, /* It leads to another function. */
    USP_FIT_UNLIKELY,  /* It takes a tail call through a pointer, or out of another module. */
    USP_FIT_POSSIBLE,  /* Nothing is known of where it leads. */
    USP_FIT_LIKELY,    /* It leads to just before the pc, or to missing code as the frame's is. */
    USP_FIT_CERTAIN
} usp_fit;

/* Stores where the call really leads in `*entry`, or 0. Only a walk that may block reads imports
 * and follows code. */
usp_fit usp_call_fit(const usp_walker *walker, const usp_return_site *site, usp_query callee,
                     uint64_t *entry);

#endif
