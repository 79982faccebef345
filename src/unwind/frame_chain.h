/* Looking along the frame-pointer chain, without moving. */
#ifndef USP_UNWIND_FRAME_CHAIN_H
#define USP_UNWIND_FRAME_CHAIN_H

#include "unwind/walker.h"

/* Whether the chain from the record at `fp` is intact up to a return address in a module, within
 * `most` records, or up to the end of a cut copy. */
bool usp_chain_reaches_module(usp_walker *walker, uint64_t fp, unsigned most);

/* Whether the record returns to a direct call of a function that has an unwind table. */
bool usp_is_record_of_compiled_code(usp_walker *walker, uint64_t record);

#endif
