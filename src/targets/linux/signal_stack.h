/* The second stack on which a thread handles the overflow of its first. */
#ifndef USP_TARGETS_LINUX_SIGNAL_STACK_H
#define USP_TARGETS_LINUX_SIGNAL_STACK_H

#include "base/compiler.h"

/* Gives the calling thread one until it ends, unless it has one. */
bool usp_ensure_signal_stack(void);

/* Makes the threads that the loaded objects start from now on do that first. */
void usp_give_new_threads_signal_stacks(void);

#endif
