/* Windows' and Mach's own words for exceptions. Each name is static, or NULL if there is none. */
#ifndef USP_TARGETS_CRASH_NAMES_H
#define USP_TARGETS_CRASH_NAMES_H

#include "base/compiler.h"

#include <unspool/registers.h>

const char *usp_windows_exception_name(uint32_t code);
const char *usp_windows_access_name(uint32_t kind);
const char *usp_fast_fail_name(uint32_t code);

const char *usp_mach_exception_name(uint32_t exception);
const char *usp_mach_code_name(usp_cpu cpu, uint32_t exception, uint32_t code);
bool usp_mach_exception_named(const char *name, uint32_t *exception);

#endif
