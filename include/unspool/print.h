/* Named stacks of this process in one call. None of these needs usp_self_init or any other set-up.
 */
#ifndef UNSPOOL_PRINT_H
#define UNSPOOL_PRINT_H

#include <unspool/symbols.h>

/* Writes the caller's stack to the file descriptor `fd`, with names, lines and inlined calls. It
 * reads files and allocates, so it is not for signal handlers. */
USP_API usp_status usp_print_backtrace(int fd);

/* One line of a stack: a function, or a call that was inlined into the next one. Its strings live
 * as long as the process. */
typedef struct usp_named_frame {
    uint64_t pc;
    uint64_t offset;    /* Of the pc from the module's base. */
    const char *module; /* Its name, or NULL if the pc is in none. */
    uint32_t index;     /* Of the pc in the array. Inlined calls share their function's. */
    uint32_t reserved;
    usp_symbol symbol; /* All zero if nothing is known. */
} usp_named_frame;

enum {
    /* The first address is an interrupted instruction, as from usp_backtrace_from. */
    USP_NAME_INTERRUPTED = 1
};

/* Names addresses from usp_backtrace, innermost first. Stores up to `capacity` frames and returns
 * how many there are, which inlined calls can make more than `count`. */
USP_API size_t usp_name_frames(void *const *pcs, size_t count, uint32_t flags,
                               usp_named_frame *frames, size_t capacity);

enum {
    /* Print only modules and offsets, and start no process. */
    USP_CRASH_NO_NAMES = 1,
    /* Linux: do not redirect pthread_create. A stack overflow is then reported only on the threads
     * that have called usp_install_crash_handler or sigaltstack themselves. */
    USP_CRASH_NO_NEW_THREADS = 2
};

typedef struct usp_crash_options {
    uint32_t size;
    uint32_t flags;
    int32_t fd;               /* Where the report goes; standard error by default. */
    uint32_t timeout_seconds; /* For finding the names, and for each write; 30 by default. */
} usp_crash_options;

/* From now on, a fatal signal or an unhandled Windows exception on any thread prints that thread's
 * stack: first as modules and offsets, and then with names. After that the previous handler runs,
 * and the process ends as it would have.
 *
 * On Linux, reporting a stack overflow takes a second stack. This gives one to the calling thread,
 * and to the threads that the program and its present libraries start later. Call it again on any
 * other thread, or after loading a library that starts threads; the newest options count. */
USP_API usp_status usp_install_crash_handler(const usp_crash_options *options);

#endif
