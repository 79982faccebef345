/* Hardware watchpoints, as perf events. They stop nothing and send no signal. */
#include "targets/linux/sampler.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each hit is a trap, so it switches itself off after the first. */
static int set(uint32_t tid, uint64_t address, size_t size) {
    struct perf_event_attr attr = {.type = PERF_TYPE_BREAKPOINT,
                                   .size = sizeof attr,
                                   .sample_period = 1,
                                   .disabled = 1,
                                   .pinned = 1,
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1,
                                   .bp_type = HW_BREAKPOINT_RW,
                                   .bp_addr = address,
                                   .bp_len = size};
    int file = (int)syscall(SYS_perf_event_open, &attr, (pid_t)tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0 || ioctl(file, PERF_EVENT_IOC_REFRESH, 1) == 0)
        return file;
    close(file);
    return -1;
}

/* A pinned event that has lost its register reads as empty. */
static bool is_untouched(int file) {
    uint64_t hits;
    return read(file, &hits, sizeof hits) == sizeof hits && !hits;
}

static void remove_watchpoint(int file) {
    close(file);
}

/* Some virtual machines accept a watchpoint and never fire it, so one is tried on this thread. */
static bool can_fire(void) {
    volatile uintptr_t word = 0;
    int file = set(0, (uintptr_t)&word, sizeof word);
    if (file < 0)
        return false;
    bool was_untouched = is_untouched(file);
    (void)word;
    bool has_fired = was_untouched && !is_untouched(file);
    close(file);
    return has_fired;
}

static int set_if_sound(uint32_t tid, uint64_t address, size_t size) {
    enum { UNTRIED, SOUND, UNSOUND };
    static atomic_int state;
    if (state == UNTRIED)
        state = can_fire() ? SOUND : UNSOUND;
    return state == SOUND ? set(tid, address, size) : -1;
}

const usp_watchpoints usp_perf_watchpoints = {set_if_sound, is_untouched, remove_watchpoint};
