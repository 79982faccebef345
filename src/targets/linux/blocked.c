#include "targets/linux/blocked.h"

#include "arch/arch.h"
#include "targets/linux/proc.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

usp_cpu usp_kernel_cpu(void) {
    struct utsname system = {0};
    uname(&system);
    return usp_cpu_of(usp_arch_named(system.machine));
}

/* Its first entry begins with a small number, which a 32-bit process follows with a value. */
static bool has_32_bit_auxv(uint32_t id) {
    char start[9];
    return usp_proc_read(id, "auxv", start, sizeof start) == 8 &&
           usp_load32((const uint8_t *)start + 4) != 0;
}

/* A thread whose call /proc will not show may not be traced either, which the attempt reports. */
bool usp_has_blocked(uint32_t thread) {
    char call[16];
    return usp_proc_read(thread, "syscall", call, sizeof call) && strncmp(call, "running", 7) != 0;
}

/* The call is its number, its arguments, the sp and the pc; or else "running". */
bool usp_look_at_blocked(uint32_t id, usp_blocked_thread *thread) {
    thread->id = id;
    usp_proc_read(id, "schedstat", thread->schedule, sizeof thread->schedule);
    usp_proc_read(id, "syscall", thread->call, sizeof thread->call);
    const char *pc = strrchr(thread->call, ' ');
    const char *sp = pc ? memrchr(thread->call, ' ', (size_t)(pc - thread->call)) : NULL;
    uint64_t sp_value = sp ? strtoull(sp, NULL, 16) : 0;
    if (!sp_value)
        return false;
    uint64_t pc_value = strtoull(pc, NULL, 16);
    usp_cpu cpu = usp_kernel_cpu();
    bool is_32_bit = usp_arch_for(cpu) && usp_arch_for(cpu)->compat &&
                     (sp_value | pc_value) <= UINT32_MAX && has_32_bit_auxv(id);
    const usp_arch *arch = is_32_bit ? usp_arch_for(cpu)->compat : usp_arch_for(cpu);
    usp_registers_init(&thread->registers, arch->cpu);
    usp_registers_set(&thread->registers, arch->pc, pc_value);
    usp_registers_set(&thread->registers, arch->sp, sp_value);
    return true;
}

/* The schedule counts each time that the thread gets a CPU, but not every kernel keeps it. */
bool usp_is_still_blocked(const usp_blocked_thread *thread) {
    char schedule[sizeof thread->schedule], call[sizeof thread->call];
    usp_proc_read(thread->id, "syscall", call, sizeof call);
    usp_proc_read(thread->id, "schedstat", schedule, sizeof schedule);
    return strcmp(call, thread->call) == 0 && strcmp(schedule, thread->schedule) == 0;
}

static bool is_pipe(uint32_t thread, uint64_t descriptor) {
    char path[64];
    struct stat facts;
    (void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/fd/%" PRIu64, thread, descriptor);
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

bool usp_can_stop_unnoticed(const usp_blocked_thread *thread) {
    static const long resumed[] = {
        SYS_futex,         SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,
        SYS_rt_sigsuspend, SYS_wait4,     SYS_waitid,          SYS_restart_syscall,
#ifdef SYS_pause
        SYS_pause,         SYS_poll,
#endif
    };
    char *arguments;
    long number = strtol(thread->call, &arguments, 10);
    if (number < 0) /* It is in no call. */
        return true;
    if (thread->registers.cpu != USP_HOST_CPU) /* Its calls have other numbers. */
        return false;
    for (size_t i = 0; i < USP_COUNT(resumed); i++)
        if (number == resumed[i])
            return true;
    return number == SYS_read && is_pipe(thread->id, strtoull(arguments, NULL, 16));
}

bool usp_is_in_waiting_call(const usp_blocked_thread *thread) {
    char *rest;
    long number = strtol(thread->call, &rest, 10);
    uint32_t argument[4];
    for (size_t i = 0; i < USP_COUNT(argument); i++)
        argument[i] = (uint32_t)strtoull(rest, &rest, 16);
    uint32_t operation = argument[1] & (uint32_t)FUTEX_CMD_MASK;
    switch (thread->registers.cpu == USP_HOST_CPU ? number : -1) {
#ifdef SYS_poll
    case SYS_poll:
        return argument[2] != 0;
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return argument[3] != 0;
    case SYS_futex:
        return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigtimedwait:
    case SYS_restart_syscall:
        return true;
    default:
        return false;
    }
}
