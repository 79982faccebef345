#include "targets/cpu_account.h"

/* To the nearest. A charge can be ahead of its time. */
static uint64_t periods_between(uint64_t charged_ns, uint64_t used_ns, uint64_t period_ns) {
    int64_t owed = (int64_t)(used_ns - charged_ns);
    return owed > 0 ? ((uint64_t)owed + period_ns / 2) / period_ns : 0;
}

bool usp_account_is_due(const usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns) {
    return periods_between(account->charged.total_ns, used.total_ns, period_ns) > 0;
}

bool usp_account_is_behind(const usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns) {
    enum { MANY_PERIODS = 3 };
    const usp_cpu_time *charged = &account->charged;
    return periods_between(charged->total_ns - charged->system_ns, used.total_ns - used.system_ns,
                           period_ns) >= MANY_PERIODS;
}

uint64_t usp_account_charge(usp_cpu_account *account, usp_cpu_time used, uint64_t period_ns,
                            usp_activity activity) {
    /* Time in the kernel that no system call accounts for went to the code's own page faults. */
    enum { LOOKS_WITHOUT_CALL = 16 };
    bool is_in_call = activity != USP_IN_OWN_CODE;
    usp_cpu_time *charged = &account->charged;
    account->looks_since_call = is_in_call ? 0 : account->looks_since_call + 1;
    if (activity == USP_IN_WAIT)
        return 0;
    uint64_t all = periods_between(charged->total_ns, used.total_ns, period_ns);
    uint64_t system = usp_min(periods_between(charged->system_ns, used.system_ns, period_ns), all);
    uint64_t own_count = is_in_call ? 0 : all - system;
    uint64_t system_count =
        is_in_call || account->looks_since_call > LOOKS_WITHOUT_CALL ? system : 0;
    charged->system_ns += system_count * period_ns;
    charged->total_ns += (own_count + system_count) * period_ns;
    return own_count + system_count;
}
