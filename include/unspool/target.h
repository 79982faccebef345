/* Targets: the threads and modules of a process at one moment, from a dump or a live process.
 *
 * A target does not change once it is open, so threads may share it. The strings that it returns
 * live as long as it does, and are empty when not known. */
#ifndef UNSPOOL_TARGET_H
#define UNSPOOL_TARGET_H

#include <unspool/walk.h>

typedef struct usp_target usp_target;

enum {
    /* After the threads, list each goroutine that is on none of them as a thread of its own. */
    USP_TARGET_GOROUTINES = 1,
    /* Read nothing of a runtime's: no frames of Python's, no perf map and no jitdump. */
    USP_TARGET_NATIVE_ONLY = 2
};

typedef struct usp_target_options {
    uint32_t size;
    uint32_t timeout_ms; /* How long to wait for a live thread to stop; 1000 by default. */
    /* As in usp_space_options. The context must outlive the target. */
    usp_provider_fn provider;
    void *provider_context;
    /* The program's file, for when it is not where the dump says. Opening fails if it is of another
     * build than the main module. */
    const char *executable;
    uint32_t flags;
    uint32_t reserved;
    /* Optional. While a live process is still being read, this may be told of addresses that its
     * stacks are likely to have, so that another thread can start on the module's names. The module
     * is borrowed for the call. */
    void (*on_likely_frame)(void *context, usp_module *module, uint64_t address);
    void *frame_context;
} usp_target_options;

/* Opens a minidump, an ELF core, a log with a Breakpad microdump, or an Apple crash report (for
 * whose frames see details.h), told apart by content. It may be compressed, in an archive, or a
 * pipe; "-" is standard input. A damaged dump opens if any thread can be read, with warnings that
 * say what is missing. */
USP_API usp_status usp_target_open_dump(const char *path, const usp_target_options *options,
                                        usp_target **target, usp_error *error);

/* The same for a dump's content, which must outlive the target. `name` is for messages. */
USP_API usp_status usp_target_open_dump_bytes(const char *name, const void *bytes, size_t size,
                                              const usp_target_options *options,
                                              usp_target **target, usp_error *error);

/* Stops another process, copies each thread's registers and stack, and lets it go on before
 * returning. A thread that does not stop in time is listed without registers. */
USP_API usp_status usp_target_open_process(uint32_t pid, const usp_target_options *options,
                                           usp_target **target, usp_error *error);

USP_API void usp_target_close(usp_target *target);

/* The target owns its space. */
USP_API usp_space *usp_target_space(const usp_target *target);

enum { USP_TARGET_CRASHED = 1, USP_TARGET_HAS_CRASH_ADDRESS = 2 };

typedef struct usp_target_info {
    uint32_t size;
    uint32_t flags;
    usp_os os;
    usp_cpu cpu;
    uint32_t pid;
    uint32_t thread_count;
    uint32_t module_count;
    uint32_t unloaded_module_count;
    uint32_t warning_count;
    int32_t crashed_thread;   /* An index, or -1. */
    const char *crash_reason; /* Such as "SIGSEGV / SEGV_MAPERR". */
    uint64_t crash_address;
    uint64_t pause_ns; /* How long a live process was stopped. */
    /* All threads together have fewer frames, unless the dump is crafted so that they share their
     * stacks. Walks from usp_target_thread_start end with USP_STOP_FRAME_LIMIT past it; walking a
     * thread again does not count. UINT64_MAX for a live process. */
    uint64_t most_frames;
} usp_target_info;

typedef struct usp_thread_info {
    uint32_t size;
    uint32_t reserved;
    uint64_t id;
    const char *name;
    const char *problem; /* Why the thread has no registers, or why its stack is lost. */
} usp_thread_info;

/* These fill `info` up to its `size`. Threads and modules keep the dump's order; an index past
 * their count gives USP_ERROR_NOT_FOUND or NULL. */
USP_API void usp_target_describe(const usp_target *target, usp_target_info *info);
USP_API usp_status usp_target_thread(const usp_target *target, uint32_t index,
                                     usp_thread_info *info);
USP_API usp_status usp_target_unloaded_module(const usp_target *target, uint32_t index,
                                              usp_module_info *info);

/* The target owns the module; retain it to keep it longer. */
USP_API usp_module *usp_target_module(const usp_target *target, uint32_t index);

USP_API const char *usp_target_warning(const usp_target *target, uint32_t index);

/* A dump and its modules' files are read as they are needed. This gives USP_ERROR_CHANGED, and
 * names the file, if part of one was needed after it had been cut or overwritten. Stacks and names
 * may then have lacked something. Ask after the work is done. */
USP_API usp_status usp_target_check(const usp_target *target, usp_error *error);

/* Fills in all that usp_cursor_init or usp_walk needs to walk a thread: its registers, which for
 * the crashed thread are the exception's, and in `options` its stack and USP_WALK_MAY_BLOCK. Other
 * flags and fields of `options` are kept. USP_ERROR_NOT_FOUND if the thread has no registers, and
 * USP_ERROR_CHANGED if the dump has changed before its stack was read. */
USP_API usp_status usp_target_thread_start(const usp_target *target, uint32_t index,
                                           usp_registers *registers, usp_walk_options *options);

#endif
