/* Reading /proc. */
#ifndef USP_TARGETS_LINUX_PROC_H
#define USP_TARGETS_LINUX_PROC_H

#include "targets/cpu_account.h"
#include "targets/elf_modules.h"

typedef USP_VECTOR(usp_file_mapping) usp_file_mappings;
typedef USP_VECTOR(uint32_t) usp_thread_ids;

/* Any thread's id serves as `pid`. Those that return an int give 0 or an errno value. */

/* Appends the process's mappings, in order. Their paths go into the arena. */
int usp_proc_mappings(uint32_t pid, usp_arena *arena, usp_file_mappings *mappings);

/* Replaces `ids` with the process's threads. */
int usp_proc_threads(uint32_t pid, usp_thread_ids *ids);

/* Replaces `ids` with all processes. */
int usp_proc_processes(usp_thread_ids *ids);

/* The start of one of a thread's files, and its length. Terminated, and empty on failure. */
size_t usp_proc_read(uint32_t thread, const char *name, char *text, size_t capacity);

/* NULL if the thread is gone. */
const char *usp_proc_thread_name(uint32_t pid, uint32_t thread, usp_arena *arena);

typedef struct usp_thread_state {
    char activity; /* As ps shows it: 'R' for running and so on. 'X' if the thread is gone. */
    uint32_t parent;
    usp_cpu_time used; /* In whole ticks of the clock. */
} usp_thread_state;

usp_thread_state usp_proc_state(uint32_t thread);

/* The same time, with as exact a total as the kernel keeps. */
usp_cpu_time usp_proc_exact_time(uint32_t thread, usp_cpu_time used);

/* The CPU time of a whole process, and of the children that it has waited for. */
uint64_t usp_proc_total_time(uint32_t pid);

/* Whether the thread is gone or a zombie. */
bool usp_proc_has_exited(uint32_t thread);

/* Where it writes its perf map. NULL if it sees the same /tmp and pid as we do, since that path
 * outlasts it. */
const char *usp_proc_perf_map(uint32_t pid, usp_arena *arena);

/* The process that traces the thread, or 0. */
uint32_t usp_proc_tracer(uint32_t thread);

/* A path that reaches the very file of a mapping, though it be deleted, replaced or in another
 * mount namespace; NULL if none does. If the mapping's inode is not known, the caller must check
 * the file's id. */
const char *usp_proc_mapped_path(uint32_t pid, const usp_file_mapping *mapping, usp_arena *arena);

#endif
