/* Functions that never return, where their code does not show it: mostly imports. */
#ifndef USP_ANALYSIS_NO_RETURN_H
#define USP_ANALYSIS_NO_RETURN_H

#include "analysis/program.h"

/* Knows those of the C and C++ runtimes, and of the systems. */
bool usp_is_named_no_return(const char *name);

/* Those of glibc whose arguments decide, so that one call says nothing about the next. */
bool usp_is_named_may_return(const char *name);

/* For any other, such as a host's way to raise an error. Its callers were compiled with its
 * declaration, so what follows the calls to `address` tells. */
bool usp_is_called_as_no_return(usp_program *program, uint32_t address);

#endif
