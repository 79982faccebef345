/* Sharing out a thread's CPU time among the looks that a suspending sampler takes at it.
 *
 * Such a look comes by the clock on the wall, so it may find the thread waiting, or just woken. The
 * time that the thread has used is therefore kept until a look finds it at that kind of work. */
#ifndef USP_TARGETS_CPU_ACCOUNT_H
#define USP_TARGETS_CPU_ACCOUNT_H

#include "base/compiler.h"

typedef struct usp_cpu_time {
    uint64_t total_ns;
    uint64_t system_ns; /* Its part in the kernel, which may be counted more coarsely. */
} usp_cpu_time;

typedef enum usp_activity {
    USP_IN_OWN_CODE,
    USP_IN_SYSTEM_CALL,
    USP_IN_WAIT /* A system call in which it has been waiting. */
} usp_activity;

typedef struct usp_cpu_account {
    usp_cpu_time charged; /* What samples have stood for, and what came before the sampling. */
    unsigned looks_since_call;
} usp_cpu_account;

/* Whether a look could give a sample. */
bool usp_account_is_due(const usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns);

/* Whether the looks keep missing the thread's own code, so that more of them are called for. */
bool usp_account_is_behind(const usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns);

/* How many samples a look stands for. */
uint64_t usp_account_charge(usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns,
                            usp_activity activity);

#endif
