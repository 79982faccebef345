/* Of a thread that is blocked, Linux tells only the pc and sp. A function whose frame has no fixed
 * size needs the frame pointer too, which may still be in its register. */
#ifndef USP_TARGETS_LOST_FRAME_POINTER_H
#define USP_TARGETS_LOST_FRAME_POINTER_H

#include <stdbool.h>
#include <unspool/walk.h>

/* If the walk needs the frame pointer, looks for its frame record in the copy of the stack that
 * `options` has. Sets it in `registers` and returns true if one stands out. May block. */
bool usp_recover_frame_pointer(usp_space *space, usp_registers *registers,
                               const usp_walk_options *options);

#endif
