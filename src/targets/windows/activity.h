/* Telling from a suspended thread's pc whether it works or waits. */
#ifndef USP_TARGETS_WINDOWS_ACTIVITY_H
#define USP_TARGETS_WINDOWS_ACTIVITY_H

#include "targets/cpu_account.h"

#include <unspool/space.h>

usp_activity usp_windows_activity(usp_space *space, uint64_t pc);

#endif
