/* Windows. */
#include "unwind/os/os.h"

enum { DEBRIS_SIZE = 8192 };

static bool keeps_frame_chain(const usp_arch *arch) {
    return usp_has_link(arch);
}

/* Whether a frame in module `own` has a return address into module `other` within a few words,
 * going by `stride` from its own. */
static bool is_beside(usp_walker *walker, uint64_t pc, uint64_t sp, const char *own,
                      const char *other, uint64_t stride) {
    enum { THUNK_WORDS = 8 };
    unsigned word = walker->arch->word_size;
    if (word == 4 || !usp_is_in_module_named(walker->space, pc, own) ||
        (walker->stack.is_whole && walker->stack.end - sp > DEBRIS_SIZE))
        return false;
    uint64_t slot = sp - word, value;
    for (unsigned count = 0;
         count < THUNK_WORDS && usp_walker_load(walker, slot += stride, word, &value); count++)
        if (usp_is_in_module_named(walker->space, value & walker->space->address_mask, other))
            return true;
    return false;
}

/* Every thread begins in ntdll's RtlUserThreadStart, which calls kernel32's BaseThreadInitThunk,
 * whose frame is small. In 32-bit code the frame-pointer chain leads through both. */
static bool begins_thread(usp_walker *walker, uint64_t pc, uint64_t sp) {
    return is_beside(walker, pc, sp, "kernel32.dll", "ntdll.dll", 8) ||
           is_beside(walker, pc, sp, "ntdll.dll", "kernel32.dll", (uint64_t)-8);
}

static bool is_thread_start(usp_walker *walker) {
    uint64_t fp = walker->registers.value[walker->arch->fp], record;
    if (walker->arch->word_size == 4)
        return usp_walker_knows(walker, walker->arch->fp) && usp_is_in_entry_module(walker) &&
               fp - usp_walker_sp(walker) < DEBRIS_SIZE &&
               usp_walker_load(walker, fp, sizeof record, &record) && !record &&
               (!walker->stack.is_whole || walker->stack.end - fp <= DEBRIS_SIZE);
    return is_beside(walker, usp_walker_pc(walker), usp_walker_sp(walker), "ntdll.dll",
                     "kernel32.dll", (uint64_t)-8);
}

/* Windows describes ntdll's dispatchers of exceptions, APCs and callbacks by machine frames, but
 * Wine 8 as ordinary functions. */
static bool may_have_interrupted(usp_walker *walker) {
    return usp_is_in_module_named(walker->space, usp_walker_pc(walker), "ntdll.dll");
}

const usp_os_ops usp_windows_ops = {
    .entry_modules = (const char *const[]){"ntdll.dll", "kernel32.dll", NULL},
    .debris_size = DEBRIS_SIZE,
    .stack_granularity = 65536,
    .keeps_frame_chain = keeps_frame_chain,
    .begins_thread = begins_thread,
    .may_have_interrupted = may_have_interrupted,
    .is_thread_start = is_thread_start,
};
