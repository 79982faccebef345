/* macOS and iOS. */
#include "unwind/os/os.h"

static bool keeps_frame_chain(const usp_arch *arch) {
    (void)arch;
    return true;
}

/* The system starts every thread with a zero fp. Its first function leaves it so, or saves it. */
static bool is_thread_start(usp_walker *walker) {
    const usp_arch *arch = walker->arch;
    uint64_t fp = walker->registers.value[arch->fp], saved_fp, caller;
    if (!usp_walker_knows(walker, arch->fp) || !usp_is_in_entry_module(walker))
        return false;
    return !fp || (usp_walker_load(walker, fp, arch->word_size, &saved_fp) && !saved_fp &&
                   usp_walker_load(walker, fp + arch->word_size, arch->word_size, &caller) &&
                   (caller & walker->space->address_mask) < 4096); /* 0, or argc. */
}

static const char *why_unavailable(const char *path) {
    bool is_system = strstr(path, "/usr/lib/") == path || strstr(path, "/System/") == path;
    return is_system ? "Apple's libraries exist only in the dyld shared cache" : NULL;
}

const usp_os_ops usp_apple_ops = {
    .entry_modules = (const char *const[]){"dyld", "libdyld", "libsystem_pthread", NULL},
    .debris_size = 256,
    .keeps_frame_chain = keeps_frame_chain,
    .is_thread_start = is_thread_start,
    .why_unavailable = why_unavailable,
};
