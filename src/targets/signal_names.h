/* Linux's own words for signals. Each name is static, or NULL if there is none. */
#ifndef USP_TARGETS_SIGNAL_NAMES_H
#define USP_TARGETS_SIGNAL_NAMES_H

#include "base/compiler.h"

const char *usp_signal_name(uint32_t signal);

/* For the si_code of a fault. */
const char *usp_signal_code_name(uint32_t signal, int32_t code);

#endif
