/* Rules for generated code, which has no file, and mostly no known bounds. */
#ifndef USP_RUNTIMES_JIT_TRACE_H
#define USP_RUNTIMES_JIT_TRACE_H

#include "runtimes/runtime.h"

/* Follows the code from the pc to a return. False if it finds none, or if the frame turns out to be
 * an ordinary link of the frame-pointer chain. */
bool usp_trace_to_return(usp_runtimes *all, usp_query query, usp_rule *rule);

void usp_tracer_destroy(struct usp_tracer *tracer);

#endif
