/* Printing what a dump says besides its stacks. */
#ifndef CLI_DETAILS_H
#define CLI_DETAILS_H

#include "command.h"

usp_target_details details_of(const usp_target *target);
usp_thread_details thread_details_of(const usp_target *target, uint32_t index);

/* These add to the open object. */
void print_details_json(const usp_target *target, const usp_target_info *info);

/* Prints those of a module, or with -1 of the process. `*next` is the first that has not been
 * printed, so the modules must come in order, after the process. */
void print_annotations_json(const usp_target *target, int32_t module, uint32_t *next);

void print_details_text(const usp_target *target, const usp_target_info *info);

#endif
