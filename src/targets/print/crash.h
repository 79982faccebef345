/* What the crash handlers of all hosts have in common. */
#ifndef USP_TARGETS_PRINT_CRASH_H
#define USP_TARGETS_PRINT_CRASH_H

#include "targets/print/stack.h"

#include <unspool/print.h>

/* Each host has one. It is never called by two threads at once, and `options` are complete. */
usp_status usp_host_catch_crashes(const usp_crash_options *options);

/* Prints the headline and the stack as offsets. `detail` and `address` may be NULL.
 * Async-signal-safe. */
void usp_print_crash(usp_printer *out, usp_shown_stack *stack, const usp_registers *registers,
                     const char *reason, const char *detail, const uint64_t *address,
                     uint64_t thread);

extern const char usp_without_crash_names[];

#endif
