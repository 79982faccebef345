/* Printing an interpreter's frames, on the native frames that run them. */
#ifndef CLI_INTERPRETED_H
#define CLI_INTERPRETED_H

#include <stdbool.h>
#include <unspool/unspool.h>

/* Takes from the front of `rest` those that the frame with this sp runs. The last takes all. */
usp_interpreted_stack take_interpreted(usp_interpreted_stack *rest, uint64_t sp, bool is_last);

/* In JSON they go into the native frame's open object, and in text on lines before it. */
void print_interpreted(const usp_interpreted_stack *stack);

/* The same for frames of a sample. */
void print_sampled_interpreted_json(const usp_sample_frame *frames, size_t count);

#endif
