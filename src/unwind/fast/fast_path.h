/* The fast path of a backtrace: an accelerator of the common step. Async-signal-safe. */
#ifndef USP_UNWIND_FAST_FAST_PATH_H
#define USP_UNWIND_FAST_FAST_PATH_H

#include "unwind/backtrace.h"

/* Takes and stores as many steps as need no register but the sp and fp, and no rule that is not
 * cached. They are the steps that usp_step would take, but the other registers are dropped.
 *
 * True if that reached the outermost frame; the walker is of no more use then. Otherwise it is at
 * the last frame. Only for walks that use the cache. */
bool usp_take_fast_path(usp_backtrace_state *walk);

#endif
