/* Taking and printing a stack of this process. */
#ifndef USP_TARGETS_PRINT_STACK_H
#define USP_TARGETS_PRINT_STACK_H

#include "targets/print/printer.h"

#include <unspool/symbols.h>
#include <unspool/walk.h>

enum { USP_INNERMOST_SHOWN = 200, USP_OUTERMOST_SHOWN = 24 };

/* Of a deeper stack, the middle is left out: its outermost frames tell how a recursion began. */
typedef struct usp_shown_stack {
    size_t depth;
    usp_frame frames[USP_INNERMOST_SHOWN + USP_OUTERMOST_SHOWN];
    usp_stop stop;
} usp_shown_stack;

/* Leaves out the first `skipped` frames. Async-signal-safe unless `flags` has USP_WALK_MAY_BLOCK.
 */
void usp_take_shown_stack(usp_shown_stack *stack, const usp_registers *registers, uint32_t flags,
                          size_t skipped);

/* Prints each module's id and path, and then the frames as modules and offsets. Async-signal-safe.
 */
void usp_print_offsets(usp_printer *out, const usp_shown_stack *stack);

void usp_print_names(usp_printer *out, const usp_shown_stack *stack, usp_symbolizer *symbolizer);

/* The part of a crash report that may block. It shares no symbolizer, whose lock may be held. */
bool usp_print_crash_names(usp_printer *out, const usp_shown_stack *stack,
                           const usp_registers *registers);

#endif
