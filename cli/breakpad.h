/* The output of Breakpad's minidump_stackwalk -m, for the programs that read it. */
#ifndef CLI_BREAKPAD_H
#define CLI_BREAKPAD_H

#include "command.h"

/* `walk` has the flags for each walk. A `max_frames` of 0 is no limit. */
void print_breakpad(const usp_target *target, const usp_target_info *info, usp_walk_options walk,
                    uint64_t max_frames);

#endif
