/* Threads and recursions repeat the same few frames, so each is named once for a target. */
#ifndef CLI_REPEATED_NAMES_H
#define CLI_REPEATED_NAMES_H

#include "names.h"

/* As name_frame and name_tail_calls. `caller` is NULL for the last frame. */
void name_frame_once(frame_names *names, usp_space *space, usp_module *module,
                     const usp_frame *frame, const usp_frame *caller);

/* At the end of each target. */
void forget_repeated_names(void);

#endif
