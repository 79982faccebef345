/* Linux signals as crash reasons. The numbers are the target's, whatever the host. */
#include "targets/signal_names.h"

#include "base/text.h"
#include "targets/target.h"

enum { ILL = 4, TRAP = 5, BUS = 7, FPE = 8, SEGV = 11, SYS = 31 };

const char *usp_signal_name(uint32_t signal) {
    static const char *const names[SYS + 1] = {
        NULL,        "SIGHUP",  "SIGINT",    "SIGQUIT", "SIGILL",   "SIGTRAP", "SIGABRT", "SIGBUS",
        "SIGFPE",    "SIGKILL", "SIGUSR1",   "SIGSEGV", "SIGUSR2",  "SIGPIPE", "SIGALRM", "SIGTERM",
        "SIGSTKFLT", "SIGCHLD", "SIGCONT",   "SIGSTOP", "SIGTSTP",  "SIGTTIN", "SIGTTOU", "SIGURG",
        "SIGXCPU",   "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO",   "SIGPWR",  "SIGSYS"};
    return signal <= SYS ? names[signal] : NULL;
}

const char *usp_signal_code_name(uint32_t signal, int32_t code) {
    static const char *const faults[SYS + 1][10] = {
        [ILL] = {NULL, "ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP", "ILL_PRVOPC",
                 "ILL_PRVREG", "ILL_COPROC", "ILL_BADSTK"},
        [TRAP] = {NULL, "TRAP_BRKPT", "TRAP_TRACE"},
        [BUS] = {NULL, "BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR", "BUS_MCEERR_AO"},
        [FPE] = {NULL, "FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV", "FPE_FLTOVF", "FPE_FLTUND",
                 "FPE_FLTRES", "FPE_FLTINV", "FPE_FLTSUB"},
        [SEGV] = {NULL, "SEGV_MAPERR", "SEGV_ACCERR", "SEGV_BNDERR", "SEGV_PKUERR", NULL, NULL,
                  NULL, "SEGV_MTEAERR", "SEGV_MTESERR"},
        [SYS] = {NULL, "SYS_SECCOMP"},
    };
    return signal <= SYS && (uint32_t)code < USP_COUNT(faults[0]) ? faults[signal][code] : NULL;
}

/* Who sent a signal that is no fault. */
static const char *sender_name(int32_t code) {
    enum { KERNEL = 0x80 };
    static const char *const senders[] = {"SI_USER",    "SI_QUEUE", "SI_TIMER", "SI_MESGQ",
                                          "SI_ASYNCIO", "SI_SIGIO", "SI_TKILL", "SI_DETHREAD"};
    uint32_t index = 0U - (uint32_t)code;
    return code == KERNEL ? "SI_KERNEL" : index < USP_COUNT(senders) ? senders[index] : NULL;
}

void usp_target_set_signal(usp_target *target, uint32_t signal, int32_t code, uint64_t address) {
    char reason[64];
    usp_text text = usp_text_in(reason, sizeof reason);
    if (usp_signal_name(signal))
        usp_text_add(&text, "%s", usp_signal_name(signal));
    else
        usp_text_add(&text, "signal %u", signal);
    const char *fault = usp_signal_code_name(signal, code);
    if (fault) {
        usp_text_add(&text, " / %s", fault);
        target->info.flags |= USP_TARGET_HAS_CRASH_ADDRESS;
        target->info.crash_address = address;
    }
    target->details.flags |= USP_DETAILS_HAS_CODE | USP_DETAILS_HAS_SUBCODE;
    target->details.code = signal;
    target->details.subcode = code;
    target->details.subcode_name = fault ? fault : sender_name(code);
    target->info.flags |= USP_TARGET_CRASHED;
    target->info.crash_reason = usp_arena_string(&target->arena, reason);
}

void usp_target_set_bare_signal(usp_target *target, uint32_t signal, uint64_t address) {
    usp_target_set_signal(target, signal, 0, 0);
    target->details.flags &= ~(uint32_t)USP_DETAILS_HAS_SUBCODE;
    target->details.subcode_name = NULL;
    if (signal == SEGV || signal == BUS || ((signal == ILL || signal == FPE) && address)) {
        target->info.flags |= USP_TARGET_HAS_CRASH_ADDRESS;
        target->info.crash_address = address;
    }
}
